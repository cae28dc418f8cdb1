// The persistent kernel, for large or uneven batches: a lane walks one path and, when that ends,
// takes its block's next one. It also takes every board that the others cannot.
//
// Testing conditions for a few finished lanes would idle the rest, so a finished path is copied to
// one of its warp's 32 parking seats, and the warp tests them together when the seats run out.
//
//   TABLES_SHARED, COLUMNS_SHARED   what fits in shared memory
//   COPIES   copies of the moves; with 8, lanes that load together never share a bank

#include "simulate/outcomes.cuh"

constexpr u32 NO_PATH = 0xffffffffu;
constexpr u32 TURNS_PER_VOTE = 4;  // a vote on idle lanes costs more than a few idle draws

struct Lane {
    Tables tables;
    const u8* moves;  // this lane's copy
    Column column;
    Column seats;  // the warp's first; the row after the tallies names the path
    Walk walk;
    u32 path, draws;
};

// ENDLESS is for a steady board with more than four steps left. A path that ends on the way makes
// the idle move instead, which is cheaper than asking at every turn whether it is live.
template <bool ENDLESS, bool CROWDED = true>
__device__ __forceinline__ void take_four_draws(const Plan& plan, Lane& lane) {
    Walk& walk = lane.walk;
    const uint4 words =
        philox(plan.round_keys, first_path(plan) + lane.path, lane.draws / 4, DRAW_STREAM);
    lane.draws += 4;
#pragma unroll
    for (u32 place = 0; place < 4; ++place) {
        const u32 word = word_of(words, place);
        u32 number = pick<CROWDED>(plan, lane.tables, walk.regime, walk.phase, word);
        if (ENDLESS && ENDS && place > 0 && (walk.flags & STOP)) number = idle_move(plan);
        const uint4 move = *(const uint4*)(lane.moves + number * (16 * COPIES));
        const bool kept = is_kept(plan, keeps_of(plan, lane.column), move.y & BY, coin_of(word));
        if (take_draw<ENDLESS>(plan, walk, step_of(move), kept)) {
            retire(plan, lane.column, move);
            credit(plan, lane.tables, lane.column, number, move);
        }
    }
    if (ENDLESS && ENDS) walk.live = !(walk.flags & STOP);
    if (!is_steady(plan) && lane.draws == most_draws(plan)) walk.live = false;
}

// Called by a whole warp, which draws until `patience` of its lanes are idle.
template <bool CROWDED>
__device__ __forceinline__ void walk_on(const Plan& plan, Lane& lane, u32 patience) {
    if (is_even(plan)) {
        if (!lane.walk.live) return;
        while (lane.walk.left > 4) take_four_draws<true, CROWDED>(plan, lane);
        return take_four_draws<false>(plan, lane);
    }
    while (__popc(__ballot_sync(ALL_LANES, !lane.walk.live)) < patience) {
#pragma unroll
        for (u32 turn = 0; turn < TURNS_PER_VOTE; ++turn) {
            if (!is_steady(plan) || !lane.walk.live || lane.walk.left <= 4) break;
            take_four_draws<true, CROWDED>(plan, lane);
        }
        const bool is_careful = !is_steady(plan) || lane.walk.left <= 4;
        if (lane.walk.live && is_careful) take_four_draws<false>(plan, lane);
    }
}

__device__ __forceinline__ void test_parked(const Plan& plan, const Lane& lane, u32 parked) {
    __syncwarp();
    if (lane_id() < parked) {
        const Column seat = lane.seats.beside(lane_id());
        const u32 path = seat[plan.tally_rows];
        if (FINALS) store_finals(plan, lane.tables, seat, path, 0, 1);
        for (u32 first = 0; !FINALS && first < plan.tests; first += 32) {
            const u32 count = min(plan.tests - first, 32u);
            u32 truth = 0;
#pragma unroll 4
            for (u32 place = 0; place < count; ++place) {
                truth |= (u32)holds(plan, lane.tables, seat, first + place) << place;
            }
            truth_of(plan, first, path) = truth;
        }
    }
    __syncwarp();
}

// Leaves the lane's column clear for its next path.
__device__ __forceinline__ void park(const Plan& plan, Lane& lane, u32 place) {
    const Column seat = lane.seats.beside(place);
    store_ending(plan, seat, lane.walk);
#pragma unroll 4
    for (u32 row = CLOCK_ROW + 1; row < plan.tally_rows; ++row) {
        seat[row] = lane.column[row];
        lane.column[row] = 0;
    }
    seat[plan.tally_rows] = lane.path;
}

__device__ __forceinline__ u32 rank_among(u32 lanes) {
    return __popc(lanes & ((1u << lane_id()) - 1));
}

__device__ __forceinline__ Lane set_up(const Plan& plan, u8* spare) {
    Lane lane;
    lane.tables = load_tables(plan, TABLES_SHARED, spare);
    lane.moves = lane.tables.packed;
    if (COPIES > 1) {
        const u32 quads = (idle_move(plan) + 1) * COPIES;
        for (u32 quad = threadIdx.x; quad < quads; quad += blockDim.x) {
            ((uint4*)spare)[quad] = __ldg((const uint4*)plan.packed + quad / COPIES);
        }
        lane.moves = opaque(spare + threadIdx.x % COPIES * 16);
        spare += 16 * quads;
    }
    const u32 own_rows = plan.tally_rows + plan.keep_rows;
    const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
    const u32 stride = 4 * blockDim.x, rows = own_rows + plan.tally_rows + 1;
    u8* bytes = COLUMNS_SHARED ? spare : (u8*)plan.columns + block * rows * stride;
    u8* own = bytes + 4 * threadIdx.x;
    lane.column = {COLUMNS_SHARED ? opaque(own) : own, stride};
    lane.seats = {bytes + own_rows * stride + 128 * warp_id(), stride};
    for (u32 row = 0; row < own_rows; ++row) lane.column[row] = 0;
    lane.path = NO_PATH;
    lane.draws = 0;
    return lane;
}

extern "C" __global__ void __launch_bounds__(1024, 1) simulate(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(shared);
    __shared__ Totals totals;
    __shared__ u32 next_path;
    const u32 first = blockIdx.x * plan.span, end = min(first + plan.span, plan.paths);
    Lane lane = set_up(plan, shared);
    const bool is_dropped = !plan.scenarios[blockIdx.y].weight;
    const Walk start = begin_walk(plan, *plan.header, true);
    lane.walk = start;
    lane.walk.live = false;
    clear_totals(plan, totals);
    if (threadIdx.x == 0) next_path = first;
    await_staged();
    __syncthreads();
    if (is_dropped) return;

    // Even when it is never taken, the branch to a search costs a steady board a sixth of its time.
    const bool is_crowded =
        !(QUICK && TABLES_SHARED && is_steady(plan)) || has_crowded_bucket(plan, lane.tables);
    u32 parked = 0, cut_short = 0;
    for (bool drained = false;;) {
        const bool finished = !lane.walk.live && lane.path != NO_PATH;
        const u32 leaving = __ballot_sync(ALL_LANES, finished);
        if (parked + __popc(leaving) > 32) test_parked(plan, lane, parked), parked = 0;
        if (finished) {
            cut_short += was_cut_short(plan, lane.walk);
            park(plan, lane, parked + rank_among(leaving));
            lane.path = NO_PATH;
        }
        parked += __popc(leaving);
        if (drained) break;

        const u32 idle = __ballot_sync(ALL_LANES, !lane.walk.live);
        u32 taken = lane_id() == 0 ? atomicAdd(&next_path, (u32)__popc(idle)) : 0;
        taken = __shfl_sync(ALL_LANES, taken, 0);
        drained = taken + __popc(idle) >= end;
        if (const u32 path = taken + rank_among(idle); !lane.walk.live && path < end) {
            lane.path = path, lane.draws = 0, lane.walk = start;
            for (u32 four = 0; THINS && 4 * four <= plan.inputs; ++four) {
                set_keeps(plan, lane.column, first_path(plan) + path, four);
            }
        }

        const u32 patience = drained ? 32 : plan.refill;
        if (is_crowded) walk_on<true>(plan, lane, patience);
        else walk_on<false>(plan, lane, patience);
    }
    test_parked(plan, lane, parked);
    if (cut_short) atomicAdd(&totals.cut_short, cut_short);
    publish_truths(plan, totals, first, end);
}
