// From finished paths to bit planes: the condition tests that every simulation kernel ends with.

#include "simulate/walk.cuh"

// A block's share of the counts, gathered here so that few atomics reach global memory.
struct Totals {
    u32 singles[MOST_CONDITIONS];
    u32 cut_short;
};

__device__ __forceinline__ void clear_totals(const Plan& plan, Totals& totals) {
    ROLLED for (u32 condition = threadIdx.x; condition < plan.conditions; condition += blockDim.x) {
        totals.singles[condition] = 0;
    }
    if (threadIdx.x == 0) totals.cut_short = 0;
}

// Called by the whole block.
__device__ __forceinline__ void publish_totals(const Plan& plan, Totals& totals) {
    __syncthreads();
    u32* singles = plan.singles + (u64)blockIdx.y * plan.conditions;
    ROLLED for (u32 condition = threadIdx.x; condition < plan.conditions; condition += blockDim.x) {
        atomicAdd(singles + condition, totals.singles[condition]);
    }
    if (threadIdx.x == 0 && totals.cut_short) {
        atomicAdd(&plan.scenarios[blockIdx.y].cut_short, totals.cut_short);
    }
}

__device__ __forceinline__ i32 value_of(const Plan& plan, const Tables& tables, Column column,
                                        u32 number) {
    const uint4 quad = ((const uint4*)(tables.packed + plan.terms_at))[number];
    const Term term = {quad.x, quad.y, quad.z, (i32)quad.w};
    const i32 gained = column[term.row] >> term.shift & term.mask;
    return min(gained, (i32)MAX - term.start) + term.start;
}

__device__ __forceinline__ bool holds(const Plan& plan, const Tables& tables, Column column,
                                      u32 condition) {
    const Test test = ((const Test*)(tables.packed + plan.tests_at))[condition];
    if (!SUMS) {
        const i32 value = value_of(plan, tables, column, condition);
        return ((i32)test.low <= value) & (value <= (i32)test.high);
    }
    i64 sum = value_of(plan, tables, column, test.first_term);
#pragma unroll 1
    for (u32 term = test.first_term + 1; term < test.end_term; ++term) {
        sum += value_of(plan, tables, column, term);
    }
    return test.low <= sum && sum <= test.high;
}

// With FINALS there is one term per measure.
__device__ __forceinline__ void store_finals(const Plan& plan, const Tables& tables, Column column,
                                             u32 path, u32 first, u32 step) {
    i32* finals = plan.finals + (u64)blockIdx.y * plan.measures * plan.paths + path;
    ROLLED for (u32 measure = first; measure < plan.measures; measure += step) {
        finals[(u64)measure * plan.paths] = value_of(plan, tables, column, measure);
    }
}

__device__ __forceinline__ u8* plane_of(const Plan& plan, u32 condition) {
    return plan.planes + ((u64)blockIdx.y * plan.conditions + condition) * plan.plane_quads * 16;
}

// Where a path leaves the truth of conditions `first` to `first + 31`.
__device__ __forceinline__ u32& truth_of(const Plan& plan, u32 first, u32 path) {
    const u32 words = (plan.conditions + 31) / 32;
    return plan.truths[((u64)blockIdx.y * words + first / 32) * plan.paths + path];
}

// Bit j of lane i becomes bit i of lane j.
__device__ __forceinline__ u32 transpose(u32 bits) {
    u32 mask = 0x0000ffff;
#pragma unroll
    for (u32 half = 16; half; half /= 2, mask ^= mask << half) {
        const u32 other = __shfl_xor_sync(ALL_LANES, bits, half);
        bits = lane_id() & half ? (bits & ~mask) | (other >> half & mask)
                                : (bits & mask) | (other << half & ~mask);
    }
    return bits;
}

// Called by the whole block, for kernels whose paths end in no order. `first` is a multiple of 8.
__device__ __forceinline__ void publish_truths(const Plan& plan, Totals& totals, u32 first,
                                               u32 end) {
    __syncthreads();
    ROLLED for (u32 lowest = 0; !FINALS && lowest < plan.conditions; lowest += 32) {
        const u32 condition = lowest + lane_id();
        u32 hits = 0;
        ROLLED for (u32 base = first + 32 * warp_id(); base < end; base += blockDim.x) {
            const u32 path = base + lane_id();
            const u32 bits = transpose(path < end ? truth_of(plan, lowest, path) : 0);
            if (condition >= plan.conditions) continue;
            hits += __popc(bits);
            u8* bytes = plane_of(plan, condition) + base / 8;
            if (plan.span % 32 == 0) {
                *(u32*)bytes = bits;
            } else {
                ROLLED for (u32 byte = 0; byte < 4 && base + 8 * byte < end; ++byte) {
                    bytes[byte] = bits >> 8 * byte;
                }
            }
        }
        if (hits) atomicAdd(&totals.singles[condition], hits);
    }
    publish_totals(plan, totals);
}
