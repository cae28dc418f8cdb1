// The latency kernel, for about as many paths as the card has lanes, where a scan takes as long as
// one path's chain of dependent steps. It takes everything that it can off that chain.
//
// Each path has one walker and several scouts, in different warps. A scout makes eight random words
// and finds their intervals in the merged guide, which needs no state. While the scouts fill one
// half of a ring, the walker takes the other: one load a draw, cells[table][interval], and no
// branch. Then all of them share out the condition tests.

#include "outcomes.cuh"

constexpr u32 BATCH = 8;  // draws, as 16 bits each of a uint4

__device__ __forceinline__ u32 half_of(uint4 batch, u32 place) {
    return word_of(batch, place / 2) >> 16 * (place % 2) & 0xffff;
}

__device__ __forceinline__ uint4 pack(const u32 (&halves)[BATCH]) {
    return make_uint4(halves[0] | halves[1] << 16, halves[2] | halves[3] << 16,
                      halves[4] | halves[5] << 16, halves[6] | halves[7] << 16);
}

// A batch is its intervals and, `coins_at` further on, its coins.
__device__ __forceinline__ void scout(const Plan& plan, const Tables& tables, u32 path, u32 batch,
                                      uint4* target, u32 coins_at) {
    const uint4 early = philox(plan.round_keys, path, 2 * batch, DRAW_STREAM);
    const uint4 late = philox(plan.round_keys, path, 2 * batch + 1, DRAW_STREAM);
    u32 intervals[BATCH], coins[BATCH];
#pragma unroll
    for (u32 place = 0; place < BATCH; ++place) {
        const u32 word = word_of(place < 4 ? early : late, place % 4);
        intervals[place] = pick(plan, tables, 0, 0, word);
        coins[place] = coin_of(word);
    }
    *target = pack(intervals);
    if (THINS) target[coins_at] = pack(coins);
}

template <bool ENDLESS>
__device__ __forceinline__ void walk_batch(const Plan& plan, const Tables& tables, Column column,
                                           Walk& walk, uint4 intervals, uint4 coins, u32 per_table) {
    const uint2* cells = (const uint2*)(tables.image + plan.cells_at);
    u32 infos[BATCH], amounts[BATCH];
    bool made[BATCH];
#pragma unroll
    for (u32 place = 0; place < BATCH; ++place) {
        const uint2* in_phase = cells + half_of(intervals, place) + walk.phase * per_table;
        const uint2 cell = in_phase[walk.regime * (plan.phases * per_table)];
        const uint2 rest = ((const uint2*)tables.book)[2 * number_of(cell.y) + 1];
        const bool kept = is_kept(plan, column, cell.y, half_of(coins, place));
        made[place] = take_draw<ENDLESS>(plan, walk, cell.x, cell.y, rest.x, kept);
        if (made[place]) retire(plan, column, cell.y);
        infos[place] = cell.y, amounts[place] = rest.y;
    }
    // Loads cannot pass a store that might alias them, so the credits wait for the batch's end.
#pragma unroll
    for (u32 place = 0; place < BATCH; ++place) {
        if (made[place]) {
            credit(plan, tables, column, number_of(infos[place]), infos[place], amounts[place]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(1024) simulate(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(shared);
    __shared__ Totals totals;
    const u32 seat = threadIdx.x % plan.span, role = threadIdx.x / plan.span;
    const u32 roles = blockDim.x / plan.span, scouts = roles - 1;
    const u32 path = blockIdx.x * plan.span + seat;
    const bool is_walker = role == 0, is_path = path < plan.paths;

    u8* spare = shared;
    const Tables tables = load_tables(plan, true, spare);
    const u32 weight = plan.scenarios[blockIdx.y].weight;
    const Header header = *plan.header;
    const u32 ring_half = scouts * plan.span, coins_at = 2 * ring_half;
    uint4* ring = (uint4*)spare + seat;
    const Column column = {(u32*)((uint4*)spare + (THINS ? 4 : 2) * ring_half) + seat, plan.span};
    ROLLED for (u32 row = role; row < plan.tally_rows; row += roles) column[row] = 0;
    ROLLED for (u32 four = role; THINS && 4 * four <= plan.inputs; four += roles) {
        set_keeps(plan, column, path, four);
    }
    clear_totals(plan, totals);

    // Lanes past the last path walk too, so that an even board's walkers stay in step.
    Walk walk = begin_walk(plan, header, is_walker);
    const u32 per_table = plan.tables / plan.phases * plan.moves + 1;
    const u32 batches = ((is_even() ? plan.steps : most_draws(plan)) + BATCH - 1) / BATCH;
    await_tables();
    if (weight == 0) return;
    if (!is_walker) scout(plan, tables, path, role - 1, ring + (role - 1) * plan.span, coins_at);

    ROLLED for (u32 done = 0, half = 0; __syncthreads_or(walk.live) && done < batches;
         done += scouts, half = ring_half - half) {
        if (!is_walker) {
            uint4* target = ring + (ring_half - half) + (role - 1) * plan.span;
            const u32 batch = done + scouts + role - 1;
            if (batch < batches) scout(plan, tables, path, batch, target, coins_at);
            continue;
        }
        const uint4* source = ring + half;
        ROLLED for (u32 left = min(scouts, batches - done); left; --left, source += plan.span) {
            const uint4 intervals = *source, coins = THINS ? source[coins_at] : intervals;
            if (is_even() && walk.left > BATCH) {
                walk_batch<true>(plan, tables, column, walk, intervals, coins, per_table);
            } else {
                walk_batch<false>(plan, tables, column, walk, intervals, coins, per_table);
            }
        }
    }

    if (is_walker) {
        store_ending(column, walk);
        if (is_path && was_cut_short(walk)) atomicAdd(&totals.cut_short, 1u);
    }
    __syncthreads();
    if (FINALS && is_path) store_finals(plan, tables, column, path, role, roles);
    ROLLED for (u32 condition = role; !FINALS && condition < plan.conditions; condition += roles) {
        const u32 bits = __ballot_sync(ALL_LANES, is_path && holds(plan, tables, column, condition));
        if (lane_id() == 0 && is_path) {
            ((u32*)plane_of(plan, condition))[path / 32] = bits;
            atomicAdd(&totals.singles[condition], (u32)__popc(bits));
        }
    }
    publish_totals(plan, totals);
}
