// Walk every path, and test the conditions where it ends.
//
//   for s in scenarios, path in paths:      # tables [scenarios][regimes][phases] -> thresholds
//       for draw in 0, 1, ... while the path is live:
//           move = search(tables[s][regime][phase], philox(path, draw))
//           if it is kept and in time: apply it to the phase, clock, level, regime and counters
//       for c in conditions:                # planes [scenarios][conditions][paths], a bit each
//           planes[s][c][path] = holds(c, level, clock, counters)
//
// The latency kernel, for about as many paths as the GPU has lanes, where a scan takes as long as
// one path's chain of dependent steps. It takes everything that it can off that chain.
//
// Each path has one walker and several scouts, in different warps. A scout makes eight random words
// and finds their intervals in the merged guide, which needs no state. While the scouts fill one
// half of a ring, the walker takes the other: it loads cells[table][interval], has no branch, and
// leaves its moves in the ring for the scouts to count. Then all share the credits and the tests.
// The words of the first batches are made while the block waits for its tables.
//
//   LIGHT          a cell holds all that the walk needs, and the clock too is summed at the end
//   COUNTS         there is room to count each path's moves; if not, scouts credit them one by one
//   RELAY_THREADS  the most that a block may have
//
// A cell is `top << 21 | flags | move << 8 | next phase`. `top` is the shift if LIGHT, else `by`.

#include "simulate/outcomes.cuh"

constexpr u32 BATCH = 8;  // draws, as 16 bits each of a uint4

struct Relay {
    Tables tables;
    const u8* shared;
    u32 cells_at;
    const uint2 *steps, *credits;  // each move in two halves, x z and y w: fewer banks to clash
    Column column, keeps;
    Column counts;  // 16 bits a move; the idle move's may overflow, as nothing lies above it
    uint4* ring;    // [half][scout], then the same again for the coins
    uint4* words;   // [2 * batch], for the plan's `early_batches`
    u32 path, role, scouts;
    u32 table_bytes;
};

__device__ __forceinline__ uint4 move_at(const Relay& relay, u32 number) {
    const uint2 step = relay.steps[number], credit = relay.credits[number];
    return make_uint4(step.x, credit.x, step.y, credit.y);
}

__device__ __forceinline__ u32 half_of(uint4 batch, u32 place) {
    return word_of(batch, place / 2) >> 16 * (place % 2) & 0xffff;
}

__device__ __forceinline__ uint4 pack(const u32 (&halves)[BATCH]) {
    return make_uint4(halves[0] | halves[1] << 16, halves[2] | halves[3] << 16,
                      halves[4] | halves[5] << 16, halves[6] | halves[7] << 16);
}

__device__ __forceinline__ uint4 four_words(const Plan& plan, const Relay& relay, u32 number) {
    return philox(plan.round_keys, relay.path, number, DRAW_STREAM);
}

__device__ __forceinline__ void scout(const Plan& plan, const Relay& relay, u32 batch, u32 place) {
    uint4 words[2];
    if (batch < plan.early_batches) {
        for (u32 half = 0; half < 2; ++half) words[half] = relay.words[(2 * batch + half) * plan.span];
    } else {
        for (u32 half = 0; half < 2; ++half) words[half] = four_words(plan, relay, 2 * batch + half);
    }
    u32 offsets[BATCH], coins[BATCH];
#pragma unroll
    for (u32 draw = 0; draw < BATCH; ++draw) {
        const u32 word = word_of(words[draw / 4], draw % 4);
        offsets[draw] = 4 * pick(plan, relay.tables, 0, 0, word);
        coins[draw] = coin_of(word);
    }
    relay.ring[place * plan.span] = pack(offsets);
    if (THINS) relay.ring[(2 * relay.scouts + place) * plan.span] = pack(coins);
}

// Count the moves that the walker left at `place` in the ring.
__device__ __forceinline__ void count_moves(const Plan& plan, const Relay& relay, u32 place) {
    const uint4 moves = relay.ring[place * plan.span];
#pragma unroll
    for (u32 draw = 0; draw < BATCH; ++draw) {
        const u32 move = half_of(moves, draw) & 2047;
        if (COUNTS) atomicAdd(&relay.counts[move / 2], 1u << 16 * (move % 2));
        else credit(plan, relay.tables, relay.column, move, move_at(relay, move));
    }
}

// Returns the moves that were made, with the idle move for a draw that made none.
template <bool ENDLESS>
__device__ __forceinline__ uint4 walk_batch(const Plan& plan, const Relay& relay, Walk& walk,
                                            uint4 offsets, uint4 coins) {
    const auto cell_at = [&](u32 phase, u32 draw) {
        const u32 interval = settled(half_of(offsets, min(draw, BATCH - 1)) + relay.cells_at);
        const u32 at = settled(phase * relay.table_bytes + interval);
        return *(const u32*)(relay.shared + at + walk.regime);
    };
    // A draw that is not kept changes nothing, so a path that has ended need only lose its coins.
    const bool is_live = walk.live;
    const u32 lost = settled(ENDLESS && THINS && !is_live ? 1 << 16 : 0);
    if (ENDLESS && THINS) walk.live = true;
    u32 cells[BATCH], cell = cell_at(walk.phase, 0);
#pragma unroll
    for (u32 draw = 0; draw < BATCH; ++draw) {
        // With one regime there are only two cells that can come next. Both are loaded while this
        // move is, so that the chain has one load a draw.
        const bool looks_ahead = !LIGHT && ROWS == 0;
        const u32 if_not = cell_at(walk.phase, draw + 1), if_made = cell_at(cell & 255, draw + 1);
        bool made;
        if (LIGHT) {
            made = take_draw<ENDLESS>(plan, walk, {(i32)cell >> 21, cell & 255, cell, 0}, true);
        } else {
            const uint4 move = move_at(relay, cell >> 8 & 2047);
            const bool kept = is_kept(plan, relay.keeps, cell >> 21, half_of(coins, draw) | lost);
            const Step step = {shift_of(move.x), cell & 255, cell, move.z};
            made = take_draw<ENDLESS>(plan, walk, step, kept);
            if (made) retire(plan, relay.column, move);
        }
        cells[draw] = made ? cell : idle_move(plan) << 8;
        // Given `?:`, the compiler would hold one of the loads back until it knew which.
        cell = looks_ahead ? __funnelshift_rc(if_not, if_made, made ? 32 : 0)
                           : cell_at(walk.phase, draw + 1);
    }
    if (ENDLESS && !is_even(plan)) walk.live = is_live & !(walk.flags & STOP);
    const auto pair = [&](u32 first) {
        return __byte_perm(cells[first], cells[first + 1], 0x6521);
    };
    return make_uint4(pair(0), pair(2), pair(4), pair(6));
}

// Whether no path of the warp can end in its next batch, but by sticking, which changes nothing.
__device__ __forceinline__ bool is_endless(const Plan& plan, const Walk& walk) {
    if (ENDS || is_even(plan)) return !ENDS && walk.left > BATCH;
    const bool has_time = !HORIZON || (walk.horizon - walk.clock) / BATCH > plan.longest_time;
    return __all_sync(ALL_LANES, !walk.live | (has_time & (walk.left > BATCH)));
}

// Called by a whole warp, for the batches of the ring from `place` up to `end`.
__device__ __forceinline__ void walk_batches(const Plan& plan, const Relay& relay, Walk& walk,
                                             u32 place, u32 end) {
    const u32 span = plan.span;
    uint4 next = relay.ring[place * span];
    ROLLED for (; place < end; ++place) {
        const uint4 offsets = next;
        const uint4 coins = THINS ? relay.ring[(2 * relay.scouts + place) * span] : next;
        next = relay.ring[min(place + 1, end - 1) * span];
        relay.ring[place * span] = is_endless(plan, walk)
                                       ? walk_batch<true>(plan, relay, walk, offsets, coins)
                                       : walk_batch<false>(plan, relay, walk, offsets, coins);
    }
}

// Called by the whole block. In each round the walker takes the half of the ring that the scouts
// filled in the last, while they count and refill the other.
__device__ __forceinline__ void run_relay(const Plan& plan, const Relay& relay, Walk& walk) {
    const u32 batches = ((is_steady(plan) ? plan.steps : most_draws(plan)) + BATCH - 1) / BATCH;
    const u32 scouts = relay.scouts;
    bool going = true;
    ROLLED for (u32 scouted = 0, half = 0;; scouted += scouts, half = scouts - half) {
        if (relay.role) {
            const u32 batch = scouted + relay.role - 1, place = half + relay.role - 1;
            if (batch - 2 * scouts < batches) count_moves(plan, relay, place);
            if (going && batch < batches) scout(plan, relay, batch, place);
        } else if (going && scouted) {
            const u32 place = scouts - half;
            walk_batches(plan, relay, walk, place, place + min(scouts, batches + scouts - scouted));
        }
        const bool is_any_live = __syncthreads_or(walk.live);
        if (!going) return;
        going = is_any_live && scouted < batches;
    }
}

// Credit this role's share of the moves, and return the time that they took.
__device__ __forceinline__ u32 credit_moves(const Plan& plan, const Relay& relay) {
    const u32 roles = WIDE ? 1 : relay.scouts + 1;  // two wide credits at once could overflow
    u64 time = 0;
#pragma unroll 2
    for (u32 pair = relay.role; relay.role < roles && 2 * pair < plan.moves; pair += roles) {
        const u32 both = relay.counts[pair];
        const uint4 even = move_at(relay, 2 * pair), odd = move_at(relay, 2 * pair + 1);
        credit(plan, relay.tables, relay.column, 2 * pair, even, both & 0xffff);
        credit(plan, relay.tables, relay.column, 2 * pair + 1, odd, both >> 16);
        time += (u64)even.z * (both & 0xffff) + (u64)odd.z * (both >> 16);
    }
    return min(time, (u64)MAX);
}

// Called by the whole block. The ring is free by now, and carries each role's time.
__device__ __forceinline__ void fill_column(const Plan& plan, const Relay& relay, Walk& walk) {
    if (COUNTS) relay.ring[relay.role * plan.span].x = credit_moves(plan, relay);
    __syncthreads();
    if (relay.role == 0) {
        u64 clock = walk.clock;
        for (u32 role = 0; LIGHT && role <= relay.scouts; ++role) {
            clock += relay.ring[role * plan.span].x;
        }
        walk.clock = min(clock, (u64)MAX);
        store_ending(plan, relay.column, walk);
    }
    __syncthreads();
}

// A lane keeps the bits of every 32nd of its warp's conditions, and stores them all at the end.
__device__ __forceinline__ void test_conditions(const Plan& plan, const Relay& relay,
                                                Totals& totals) {
    const u32 roles = relay.scouts + 1;
    const bool is_path = relay.path < plan.paths;
    ROLLED for (u32 first = relay.role; first < plan.tests; first += 32 * roles) {
        const u32 count = min((plan.tests - first + roles - 1) / roles, 32u);
        u32 mine = 0;
#pragma unroll 2
        for (u32 lane = 0; lane < count; ++lane) {
            const bool is_true = holds(plan, relay.tables, relay.column, first + lane * roles);
            const u32 bits = __ballot_sync(ALL_LANES, is_true & is_path);
            if (lane_id() == lane) mine = bits;
        }
        if (lane_id() < count && relay.path - lane_id() < plan.paths) {
            const u32 test = first + lane_id() * roles;
            ((u32*)plane_of(plan, test))[relay.path / 32] = mine;
            atomicAdd(&totals.singles[test], (u32)__popc(mine));
        }
    }
}

__device__ __forceinline__ Relay set_up(const Plan& plan, u8* spare) {
    Relay relay;
    relay.shared = spare;
    const u32 seat = threadIdx.x % plan.span, roles = blockDim.x / plan.span;
    relay.role = threadIdx.x / plan.span, relay.scouts = roles - 1;
    relay.path = first_path(plan) + blockIdx.x * plan.span + seat;
    relay.table_bytes = 4 * (plan.tables / plan.phases * plan.moves + 1);

    // All this comes before the tables, because it need not wait for them.
    uint4* words = (uint4*)(spare + plan.packed_bytes + plan.image_bytes);
    uint4* ring = words + 2 * plan.early_batches * plan.span;
    u32* counts = (u32*)(ring + (THINS ? 4 : 2) * relay.scouts * plan.span) + seat;
    const u32 count_rows = COUNTS ? idle_move(plan) / 2 + 1 : 0;
    relay.words = words + seat, relay.ring = ring + seat;
    relay.counts = {opaque((u8*)counts), 4 * plan.span};
    relay.column = {(u8*)(counts + count_rows * plan.span), 4 * plan.span};
#pragma unroll 4
    for (u32 row = relay.role; row < count_rows + plan.tally_rows; row += roles) {
        relay.counts[row] = 0;
    }
    ROLLED for (u32 four = relay.role; THINS && 4 * four <= plan.inputs; four += roles) {
        set_keeps(plan, relay.column, relay.path, four);
    }
    const u32 records = idle_move(plan) + 1;
    uint2* halves = (uint2*)spare;
    ROLLED for (u32 number = threadIdx.x; number < records; number += blockDim.x) {
        const uint4 move = __ldg((const uint4*)plan.packed + number);
        halves[number] = make_uint2(move.x, move.z);
        halves[records + number] = make_uint2(move.y, move.w);
    }
#pragma unroll 2
    for (u32 number = relay.role; number < 2 * plan.early_batches; number += roles) {
        relay.words[number * plan.span] = four_words(plan, relay, number);
    }
    relay.steps = halves, relay.credits = halves + records;
    relay.tables = load_tables(plan, true, spare, plan.credits_at);
    relay.cells_at = relay.tables.image - relay.shared + plan.cells_at;
    relay.keeps = {opaque(keeps_of(plan, relay.column).bytes), relay.column.stride};
    return relay;
}

// With registers to spare, the compiler starts the walker's loads well before it uses them.
extern "C" __global__ void __launch_bounds__(RELAY_THREADS, 1) simulate(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(shared);
    __shared__ Totals totals;
    clear_totals(plan, totals);
    const Relay relay = set_up(plan, shared);
    const bool is_dropped = !plan.scenarios[blockIdx.y].weight;
    const u32 scouts = relay.scouts;
    const bool is_walker = relay.role == 0;
    // Lanes past the last path walk too, so that an even board's walkers stay in step.
    Walk walk = begin_walk(plan, *plan.header, is_walker, plan.phases * relay.table_bytes);
    await_staged();
    __syncthreads();
    if (is_dropped) return;

    run_relay(plan, relay, walk);
    const u32 path = relay.path - first_path(plan);
    const bool is_path = path < plan.paths;
    if (is_walker && is_path && was_cut_short(plan, walk)) atomicAdd(&totals.cut_short, 1u);
    fill_column(plan, relay, walk);
    if (!FINALS) {
        test_conditions(plan, relay, totals);
    } else if (is_path) {
        store_finals(plan, relay.tables, relay.column, path, relay.role, scouts + 1);
    }
    publish_totals(plan, totals);
}
