// The first kernel of every graph: from the request to each scenario's image.
//
// A move is passed over when the random word reaches its threshold, ceil(running width * 2^32 /
// total), which is the same test as `running width <= word * total >> 32` with no multiplication.
// A guide, indexed by the word's top bits, says where the search among the thresholds starts. Most
// buckets hold at most one threshold; a QUICK guide folds that one into the entry, so that adding
// the word carries into the move's number and one load settles the draw.
//
// build_tables  one guide per table.
// merge_tables  one guide over the thresholds of all tables, sorted together. It gives an interval
//               without knowing the table, and cells[table][interval] gives the move.
//
// The blocks of a scenario share out its entries, and each entry is a function of the request.

#include "simulate/scenario.cuh"

constexpr u64 NEVER = 1ull << 32;
constexpr u64 EMPTY_TABLE = NEVER + 1;  // every threshold of a table whose total width is 0
constexpr u32 MOST_MERGED = 1024;

struct Table {
    u32 phase, regime;
    u32 first_move, moves;
    u32 first_entry;  // among [regime][move]
};

__device__ inline Table table_at(const Plan& plan, const u32* phase_start, u32 number) {
    const u32 regime = number / plan.phases, phase = number - regime * plan.phases;
    const u32 first = phase_start[phase];
    return {phase, regime, first, phase_start[phase + 1] - first, regime * plan.moves + first};
}

// Called by one whole warp. A move's size is a double, and its width is that size scaled by the
// power of two that gives the table's widest move 48 bits. `all` holds each in turn on the way.
__device__ inline void set_thresholds(Table table, const f64* weights, const u8* by,
                                      const f64* tops, u64* all) {
    u64* thresholds = all + table.first_entry;
    u32 greatest = 0;  // exponent
    ROLLED for (u32 move = lane_id(); move < table.moves; move += 32) {
        const u32 entry = table.first_entry + move;
        const u64 size = __double_as_longlong(fabs(weights[entry] * tops[by[entry]]));
        thresholds[move] = size, greatest = max(greatest, (u32)(size >> 52));
    }
    greatest = __reduce_max_sync(ALL_LANES, greatest);
    u64 total = 0;
    ROLLED for (u32 base = 0; base < table.moves; base += 32) {
        const u32 move = base + lane_id();
        const u64 size = move < table.moves ? thresholds[move] : 0;
        const u32 exponent = size >> 52, dropped = greatest - exponent + 16;
        const u64 width = exponent && dropped < 64 ? (size << 11 | 1ull << 63) >> dropped : 0;
        const u64 running = total + running_sum(width);
        if (move < table.moves) thresholds[move] = running;
        total = __shfl_sync(ALL_LANES, running, 31);
    }
    ROLLED for (u32 move = lane_id(); move < table.moves; move += 32) {
        thresholds[move] = total ? words_in_share(thresholds[move], total) : EMPTY_TABLE;
    }
}

// How many of the rising `thresholds` lie below `bound`.
__device__ inline u32 count_below(const u64* thresholds, u32 count, u64 bound) {
    u32 low = 0;
    while (low < count) {
        const u32 middle = (low + count) / 2;
        if (thresholds[middle] < bound) low = middle + 1;
        else count = middle;
    }
    return low;
}

// A word passes a threshold when it is above its limit. No search meets a threshold of 0.
__device__ inline u32 limit_of(u64 threshold) { return (u32)min(threshold - 1, NEVER - 1); }

// The guide's entry for a bucket that starts in move or interval `number`. `ahead` are the
// thresholds beyond its start.
__device__ __forceinline__ u32 guide_entry(const Plan& plan, u32 bucket, u32 number,
                                           const u64* ahead) {
    if (!QUICK) return number;
    const u32 shift = 32 - plan.guide_bits;
    const u64 start = (u64)bucket << shift, end = start + (1u << shift);
    const u32 entry = (number << shift) - (u32)start;
    if (ahead[0] >= end) return entry;
    if (ahead[1] >= end) return entry + (u32)(end - ahead[0]);
    return entry + 0x80000000u;  // crowded: search from here
}

extern "C" __global__ void __launch_bounds__(1024, 1)
    build_tables(const __grid_constant__ Plan plan) {
    __shared__ f64 tops[MOST_INPUTS + 1];
    expand_scenario(plan, tops);

    const u32 records = plan.moves + plan.phases;
    u64* thresholds = plan.thresholds + (u64)blockIdx.y * (plan.tables / plan.phases) * plan.moves;
    u32* guide = (u32*)(plan.images + (u64)blockIdx.y * plan.image_bytes);
    u32* limits = guide + plan.limits_at / 4;
    const u32 my_tables = (plan.tables - blockIdx.x + gridDim.x - 1) / gridDim.x;

    ROLLED for (u32 mine = warp_id(); mine < my_tables; mine += blockDim.x / 32) {
        const Table table = table_at(plan, plan.phase_start, mine * gridDim.x + blockIdx.x);
        set_thresholds(table, plan.move_weights, plan.move_by, tops, thresholds);
        u32* row = limits + table.regime * records;
        ROLLED for (u32 move = lane_id(); move < table.moves; move += 32) {
            row[table.first_move + move] = limit_of(thresholds[table.first_entry + move]);
        }
        if (lane_id() == 0) row[plan.moves + table.phase] = limit_of(NEVER);
    }
    __syncthreads();

    ROLLED for (u32 item = threadIdx.x; item < my_tables << plan.guide_bits; item += blockDim.x) {
        const u32 number = (item >> plan.guide_bits) * gridDim.x + blockIdx.x;
        const u32 bucket = item & ((1u << plan.guide_bits) - 1);
        const Table table = table_at(plan, plan.phase_start, number);
        const u64* own = thresholds + table.first_entry;
        const u32 first = own[0] == EMPTY_TABLE ? plan.moves + table.phase : table.first_move;
        const u32 passed = count_below(own, table.moves, ((u64)bucket << 32 - plan.guide_bits) + 1);
        guide[number << plan.guide_bits | bucket] =
            guide_entry(plan, bucket, first + passed, own + passed);
    }
}

// An interval begins at one entry's threshold, or with entry FIRST at 0. Its number is that of the
// thresholds that sort at or before its own, where ties go by entry.
constexpr u32 FIRST = 0xffffffffu;

// How many of those are in this table.
__device__ inline u32 count_up_to(Table table, const u64* thresholds, u32 entry) {
    if (entry == FIRST) return 0;
    if (entry - table.first_entry < table.moves) return entry - table.first_entry + 1;
    const u64 bound = thresholds[entry] + (table.first_entry < entry);
    return count_below(thresholds + table.first_entry, table.moves, bound);
}

__device__ __forceinline__ u64 least_of_lanes(u64 value) {
    const u32 high = __reduce_min_sync(ALL_LANES, (u32)(value >> 32));
    return (u64)high << 32 | __reduce_min_sync(ALL_LANES, value >> 32 == high ? (u32)value : ~0u);
}

// Called by one whole warp, a lane to a table. It writes the interval's limit, its cells and the
// buckets that start in it, so the thresholds need no sorting.
__device__ __forceinline__ void write_interval(const Plan& plan, const u32* phase_start,
                                               const u32* cell_of, const u64* thresholds,
                                               u32 entry, u32 intervals) {
    u32 interval = 0, first_passed = 0;
    u64 next = NEVER, after = NEVER;
    ROLLED for (u32 number = lane_id(); number < plan.tables; number += 32) {
        const Table table = table_at(plan, phase_start, number);
        const u32 passed = count_up_to(table, thresholds, entry);
        interval += passed;
        if (number < 32) first_passed = passed;
#pragma unroll
        for (u32 place = 0; place < 2; ++place) {
            if (passed + place >= table.moves) break;
            const u64 threshold = thresholds[table.first_entry + passed + place];
            after = min(after, max(next, threshold)), next = min(next, threshold);
        }
    }
    interval = __reduce_add_sync(ALL_LANES, interval);
    const u64 end = least_of_lanes(next);
    const bool is_holder = lane_id() == __ffs(__ballot_sync(ALL_LANES, next == end)) - 1;
    const u64 ahead[2] = {end, least_of_lanes(is_holder ? after : next)};

    u8* image = plan.images + (u64)blockIdx.y * plan.image_bytes;
    if (lane_id() == 0 && interval + 1 < intervals) {
        ((u32*)(image + plan.limits_at))[interval] = limit_of(end);
    }
    ROLLED for (u32 number = lane_id(); number < plan.tables; number += 32) {
        const Table table = table_at(plan, phase_start, number);
        const u32 passed = number < 32 ? first_passed : count_up_to(table, thresholds, entry);
        const u32 move = thresholds[table.first_entry] == EMPTY_TABLE
                             ? plan.moves + table.phase
                             : table.first_move + min(passed, table.moves - 1);
        ((u32*)(image + plan.cells_at))[number * intervals + interval] = cell_of[move];
    }
    const u32 shift = 32 - plan.guide_bits;
    const auto bucket_from = [&](u64 word) { return (u32)(word + (1u << shift) - 1 >> shift); };
    const u32 first = entry == FIRST ? 0 : bucket_from(thresholds[entry]);
    ROLLED for (u32 bucket = first + lane_id(); bucket < bucket_from(end); bucket += 32) {
        ((u32*)image)[bucket] = guide_entry(plan, bucket, interval, ahead);
    }
}

extern "C" __global__ void __launch_bounds__(1024, 1)
    merge_tables(const __grid_constant__ Plan plan) {
    __shared__ f64 tops[MOST_INPUTS + 1], weights[MOST_MERGED];
    __shared__ u32 phase_start[257], cell_of[MOST_MERGED + 256];
    __shared__ u8 by[MOST_MERGED];
    __shared__ u64 thresholds[MOST_MERGED];
    const u32 entries = plan.tables / plan.phases * plan.moves, warps = blockDim.x / 32;

    ROLLED for (u32 entry = threadIdx.x; entry < entries + plan.phases; entry += blockDim.x) {
        if (entry < plan.moves + plan.phases) cell_of[entry] = plan.cells[entry];
        if (entry <= plan.phases) phase_start[entry] = plan.phase_start[entry];
        if (entry < entries) {
            weights[entry] = plan.move_weights[entry];
            by[entry] = plan.move_by[entry];
        }
    }
    expand_scenario(plan, tops);

    ROLLED for (u32 number = warp_id(); number < plan.tables; number += warps) {
        set_thresholds(table_at(plan, phase_start, number), weights, by, tops, thresholds);
    }
    __syncthreads();

    const u32 all_warps = gridDim.x * warps;
    ROLLED for (u32 own = blockIdx.x * warps + warp_id(); own <= entries; own += all_warps) {
        write_interval(plan, phase_start, cell_of, thresholds, own - 1, entries + 1);
    }
}
