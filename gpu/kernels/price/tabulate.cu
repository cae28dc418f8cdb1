// Each measure's distribution, a block to a measure: its range, a weighted histogram at
// its thresholds, and exact quantiles, found by narrowing each one's bin 256-fold at a time.
// Only integers are added, so the order of the atomics does not show.
//
// Here `needs` has an entry per measure, and `reply_rows` is the most thresholds.

#include "price/price.cuh"

enum { SUMMARY_STANDING, SUMMARY_WHOLE, LEAST, GREATEST, STRIDE, THRESHOLDS, FIRST_QUANTILE };
constexpr u32 QUANTILES = 7, SUMMARY = FIRST_QUANTILE + QUANTILES;
constexpr u32 BINS = 2048, NARROWING = 256;
static_assert(QUANTILES * NARROWING <= BINS, "all quantiles narrow in one pass");

// The mass that a quantile must reach. A mass times 99 could overflow.
__device__ inline u64 quantile_mass(u32 number, u64 all) {
    const u32 percents[QUANTILES] = {1, 5, 25, 50, 75, 95, 99};
    return all / 100 * percents[number] + (all % 100 * percents[number] + 99) / 100;
}

struct Scratch {
    u32 counts[BINS];
    u64 masses[BINS];  // after `accumulate`, the mass of each bin and all before it
    u64 warp_masses[32];
    i32 least, greatest;
    u32 lows[QUANTILES];     // where each quantile's bin starts, above the first threshold
    u64 missing[QUANTILES];  // the mass that it still needs from that bin
};

__device__ inline i64 floor_divide(i64 value, i64 by) { return value / by - (value % by < 0); }

template <typename Visit>
__device__ __forceinline__ void each_value(const Plan& plan, u32 choice, Visit visit) {
    const i32* values = plan.finals + ((u64)choice * plan.measures + blockIdx.x) * plan.paths;
#pragma unroll 8
    for (u32 path = threadIdx.x; path < plan.paths; path += blockDim.x) visit(values[path]);
}

__device__ inline void find_range(const Plan& plan, const Standing& standing, Scratch& scratch) {
    if (threadIdx.x == 0) scratch.least = MAX, scratch.greatest = -(i32)MAX;
    __syncthreads();
    i32 least = MAX, greatest = -(i32)MAX;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        each_value(plan, choice, [&](i32 value) {
            least = min(least, value), greatest = max(greatest, value);
        });
    }
    least = __reduce_min_sync(ALL_LANES, least), greatest = __reduce_max_sync(ALL_LANES, greatest);
    if (lane_id() == 0) atomicMin(&scratch.least, least), atomicMax(&scratch.greatest, greatest);
    __syncthreads();
}

// Weigh what `count` puts in the first `bins` of `counts`, and leave running sums in `masses`.
template <typename Count>
__device__ __forceinline__ void accumulate(const Plan& plan, const Standing& standing,
                                           Scratch& scratch, u32 bins, Count count) {
    ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) scratch.masses[bin] = 0;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) scratch.counts[bin] = 0;
        __syncthreads();
        each_value(plan, choice, count);
        __syncthreads();
        ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) {
            scratch.masses[bin] += (u64)scratch.counts[bin] * standing.scenarios[choice].weight;
        }
    }
    u64 before = 0;
    ROLLED for (u32 base = 0; base < bins; base += blockDim.x) {
        const u32 bin = base + threadIdx.x;
        u64 through = running_sum(bin < bins ? scratch.masses[bin] : 0);
        if (lane_id() == 31) scratch.warp_masses[warp_id()] = through;
        __syncthreads();
        through += before;
        ROLLED for (u32 warp = 0; warp < blockDim.x / 32; ++warp) {
            if (warp < warp_id()) through += scratch.warp_masses[warp];
            before += scratch.warp_masses[warp];
        }
        if (bin < bins) scratch.masses[bin] = through;
        __syncthreads();
    }
}

// Move one quantile to its bin among the `bins` from `first` on, each `width` wide.
__device__ inline void narrow(Scratch& scratch, u32 quantile, u32 first, u32 bins, u32 width) {
    const auto before = [&](u32 bin) { return bin ? scratch.masses[bin - 1] : 0; };
    const u64 goal = before(first) + scratch.missing[quantile];
    u32 low = first;
    ROLLED for (u32 high = first + bins - 1; low < high;) {
        const u32 middle = (low + high) / 2;
        if (scratch.masses[middle] >= goal) high = middle;
        else low = middle + 1;
    }
    scratch.lows[quantile] += (low - first) * width;
    scratch.missing[quantile] = goal - before(low);
}

__device__ inline u32 stride_for(i32 least, i32 greatest, u32 most) {
    ROLLED for (i64 decade = 1;; decade *= 10) {  // 2 * 10^9 suits every range
        ROLLED for (i64 stride = decade; stride <= 5 * decade;
                    stride += stride == decade ? decade : 3 * decade) {
            if (stride * most <= (i64)greatest - least) continue;
            if (floor_divide(greatest, stride) - floor_divide(least, stride) < most) return stride;
        }
    }
}

extern "C" __global__ void __launch_bounds__(1024) tabulate(const __grid_constant__ Plan plan) {
    __shared__ Scratch scratch;
    await_previous_kernel();
    const Standing everywhere = all_scenarios(plan);
    const Standing standing = everywhere.needing(plan, plan.needs[blockIdx.x]);
    const u32 most = plan.reply_rows;
    const u64 all = standing.mass;
    i64* summary = plan.reply + ROW + blockIdx.x * SUMMARY;
    i64* table = plan.table + (u64)blockIdx.x * most;
    if (blockIdx.x == 0 && warp_id() == 1) report_scenarios(plan, plan.scenarios, plan.reply);
    if (all == 0) {
        if (threadIdx.x < SUMMARY) summary[threadIdx.x] = 0;
        ROLLED for (u32 item = threadIdx.x; item < most; item += blockDim.x) table[item] = 0;
        return;
    }

    find_range(plan, standing, scratch);
    const u32 stride = stride_for(scratch.least, scratch.greatest, most);
    const i64 origin = floor_divide(scratch.least, stride) * stride;
    const u32 thresholds = (u32)(scratch.greatest - origin) / stride + 1;
    const auto offset = [&](i32 value) { return (u32)value - (u32)origin; };
    accumulate(plan, standing, scratch, thresholds, [&](i32 value) {
        atomicAdd(&scratch.counts[stride == 1 ? offset(value) : offset(value) / stride], 1u);
    });

    ROLLED for (u32 bin = threadIdx.x; bin < most; bin += blockDim.x) {
        table[bin] = bin >= thresholds ? 0 : bin ? all - scratch.masses[bin - 1] : all;
    }
    if (threadIdx.x < QUANTILES) {
        scratch.lows[threadIdx.x] = 0;
        scratch.missing[threadIdx.x] = quantile_mass(threadIdx.x, all);
        narrow(scratch, threadIdx.x, 0, thresholds, stride);
    }
    ROLLED for (u32 width = stride; width > 1;) {
        const u32 shift = max(32 - __clz(width - 1), 8) - 8;
        __syncthreads();
        accumulate(plan, standing, scratch, QUANTILES * NARROWING, [&](i32 value) {
            ROLLED for (u32 quantile = 0; quantile < QUANTILES; ++quantile) {
                const u32 low = scratch.lows[quantile], within = offset(value) - low;
                if (offset(value) < low || within >= width) continue;
                atomicAdd(&scratch.counts[quantile * NARROWING + (within >> shift)], 1u);
            }
        });
        width = 1u << shift;
        if (threadIdx.x < QUANTILES) {
            narrow(scratch, threadIdx.x, threadIdx.x * NARROWING, NARROWING, width);
        }
    }

    __shared__ i64 row[SUMMARY];
    if (threadIdx.x < QUANTILES) {
        row[FIRST_QUANTILE + threadIdx.x] = origin + scratch.lows[threadIdx.x];
    }
    if (threadIdx.x == 32) {
        row[SUMMARY_STANDING] = all, row[SUMMARY_WHOLE] = everywhere.mass;
        row[LEAST] = scratch.least, row[GREATEST] = scratch.greatest;
        row[STRIDE] = stride, row[THRESHOLDS] = thresholds;
    }
    __syncthreads();
    if (threadIdx.x < SUMMARY) summary[threadIdx.x] = row[threadIdx.x];
}
