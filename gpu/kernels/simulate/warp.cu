// One warp per path, for few paths and few tables: the lanes take 32 consecutive draws at once.
//
// They assume that the regime, the horizon and `keep` will hold. Each lane picks its move under
// every phase, a scan of shuffles composes those phase-to-phase maps, and more scans sum the time
// and the level. Every lane then knows where the path stands before its draw and takes it by the
// usual rules. The draws up to the first that breaks the assumption count; the rest are redone.
//
//   MAPPED   the number of phases if it is at most 8; otherwise 0, and they are followed in turn
//   TABLES_SHARED   the tables fit in shared memory

#include "simulate/outcomes.cuh"

constexpr u32 SAME_PHASE = 0x76543210;  // a map holds four bits for each phase

struct Draw {
    u32 number;
    uint4 move;
    bool kept;
};

__device__ __forceinline__ Draw draw_in(const Plan& plan, const Tables& tables, Column column,
                                        u32 regime, u32 phase, u32 word) {
    const u32 number = pick(plan, tables, regime, phase, word);
    const uint4 move = ((const uint4*)tables.packed)[number];
    return {number, move, is_kept(plan, keeps_of(plan, column), move.y & BY, coin_of(word))};
}

// The phase before this lane's draw, when lane `from` starts at `walk`.
__device__ __forceinline__ u32 phase_before(const Plan& plan, const Tables& tables, Column column,
                                            const Walk& walk, u32 from, u32 word) {
    const auto after = [&](u32 phase) {
        const Draw draw = draw_in(plan, tables, column, walk.regime, phase, word);
        return draw.kept ? next_of(draw.move.x) : phase;
    };
    if (MAPPED == 1) return 0;
    if (MAPPED == 0) {
        u32 mine = walk.phase;
        for (u32 lane = from, phase = walk.phase; lane < 31; ++lane) {
            phase = __shfl_sync(ALL_LANES, lane_id() == lane ? after(phase) : 0, lane);
            if (lane_id() > lane) mine = phase;
        }
        return mine;
    }
    u32 map = 0;
#pragma unroll
    for (int phase = 0; phase < MAPPED; ++phase) map |= after(phase) << 4 * phase;
    if (lane_id() < from) map = SAME_PHASE;
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, map, distance);
        u32 composed = 0;
#pragma unroll
        for (int phase = 0; phase < MAPPED; ++phase) {
            composed |= (map >> 4 * (earlier >> 4 * phase & 7) & 7) << 4 * phase;
        }
        if (lane_id() >= distance) map = composed;
    }
    const u32 below = __shfl_up_sync(ALL_LANES, map, 1);
    return lane_id() ? below >> 4 * walk.phase & 7 : walk.phase;
}

__device__ __forceinline__ Walk walk_of_lane(const Walk& walk, u32 lane) {
    const auto from = [&](u32 value) { return __shfl_sync(ALL_LANES, value, lane); };
    return {from(walk.phase),     from(walk.regime),     from(walk.clock), from(walk.horizon),
            walk.overtime,        from(walk.height),     from(walk.left),  from(walk.flags),
            from(walk.live) != 0, walk.regime_unit};
}

// Take the draws of lane `from` onwards for as long as the assumption holds. Returns the next lane.
__device__ __forceinline__ u32 take_draws(const Plan& plan, const Tables& tables, Column column,
                                          Walk& walk, u32 from, u32 word) {
    Walk mine = walk;
    mine.phase = phase_before(plan, tables, column, walk, from, word);
    const Draw draw = draw_in(plan, tables, column, walk.regime, mine.phase, word);
    const uint4 move = draw.move;
    const bool counts = draw.kept && lane_id() >= from;

    const u64 time = counts ? move.z : 0;
    const i32 shift = counts ? shift_of(move.x) : 0;
    mine.clock = min(walk.clock + running_sum(time) - time, (u64)MAX);
    mine.height += running_sum(shift) - shift;
    mine.left -= __popc(__ballot_sync(ALL_LANES, counts) & ((1u << lane_id()) - 1));
    const bool made = take_draw(plan, mine, step_of(move), counts);

    const bool surprise = !mine.live || made != counts || mine.regime != walk.regime ||
                          mine.horizon != walk.horizon || (made && (move.y & RETIRE));
    const u32 last = __ffs(__ballot_sync(ALL_LANES, surprise) | 1u << 31) - 1;
    if (RETIRES) __syncwarp();
    if (made && lane_id() <= last) {
        retire(plan, column, move);
        credit(plan, tables, column, draw.number, move);
    }
    if (RETIRES) __syncwarp();
    walk = walk_of_lane(mine, last);
    return last + 1;
}

__device__ __forceinline__ Walk walk_path(const Plan& plan, const Tables& tables, Column column,
                                          Walk walk, u32 path) {
    const u32 bound = most_draws(plan);
    for (u32 base = 0; walk.live && base < bound; base += 128) {
        const uint4 words = philox(plan.round_keys, path, base / 4 + lane_id(), DRAW_STREAM);
        for (u32 first = 0; first < 128 && walk.live && base + first < bound; first += 32) {
            // The bound is a multiple of 16: a last half batch goes to the upper lanes.
            u32 from = bound - (base + first) < 32 ? 16 : 0;
            const u32 place = first + lane_id() - from;
            const auto fetch = [&](u32 word) {
                return __shfl_sync(ALL_LANES, word, place / 4 % 32);
            };
            const uint4 four =
                make_uint4(fetch(words.x), fetch(words.y), fetch(words.z), fetch(words.w));
            while (from < 32 && walk.live) {
                from = take_draws(plan, tables, column, walk, from, word_of(four, place % 4));
            }
        }
    }
    return walk;
}

extern "C" __global__ void __launch_bounds__(1024) simulate(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(shared);
    __shared__ Totals totals;
    const u32 first = blockIdx.x * plan.span, end = min(first + plan.span, plan.paths);
    u8* spare = shared;
    const Tables tables = load_tables(plan, TABLES_SHARED, spare);
    const bool is_dropped = !plan.scenarios[blockIdx.y].weight;
    const Header header = *plan.header;
    const Column column = {spare + 4 * warp_id() * (plan.tally_rows + plan.keep_rows), 4};
    clear_totals(plan, totals);
    await_staged();
    __syncthreads();
    if (is_dropped) return;

    for (u32 path = first + warp_id(); path < end; path += blockDim.x / 32) {
        for (u32 row = lane_id(); row < plan.tally_rows; row += 32) column[row] = 0;
        const u32 number = first_path(plan) + path;
        if (THINS && 4 * lane_id() <= plan.inputs) set_keeps(plan, column, number, lane_id());
        __syncwarp();
        const Walk walk = walk_path(plan, tables, column, begin_walk(plan, header, true), number);
        __syncwarp();
        if (lane_id() == 0) {
            store_ending(plan, column, walk);
            if (was_cut_short(plan, walk)) atomicAdd(&totals.cut_short, 1u);
        }
        __syncwarp();
        if (FINALS) store_finals(plan, tables, column, path, lane_id(), 32);
        for (u32 lowest = 0; !FINALS && lowest < plan.tests; lowest += 32) {
            const u32 test = lowest + lane_id();
            const bool is_true =
                test < plan.tests && holds(plan, tables, column, test);
            const u32 truth = __ballot_sync(ALL_LANES, is_true);
            if (lane_id() == 0) truth_of(plan, lowest, path) = truth;
        }
        __syncwarp();
    }
    publish_truths(plan, totals, first, end);
}
