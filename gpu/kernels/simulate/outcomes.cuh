// From finished paths to bit planes: the condition tests that every simulation kernel ends with.

#include "common/sums.cuh"
#include "simulate/walk.cuh"

// A block's share of the counts, gathered here so that few atomics reach global memory.
struct Totals {
    u32 singles[MOST_TESTS];
    u32 cut_short;
};

__device__ __forceinline__ void clear_totals(const Plan& plan, Totals& totals) {
    ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += blockDim.x) {
        totals.singles[test] = 0;
    }
    if (threadIdx.x == 0) totals.cut_short = 0;
}

// Called by the whole block.
__device__ __forceinline__ void publish_totals(const Plan& plan, Totals& totals) {
    __syncthreads();
    u32* singles = plan.singles + (u64)blockIdx.y * plan.tests;
    ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += blockDim.x) {
        atomicAdd(singles + test, totals.singles[test]);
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
                                      u32 number) {
    const Test test = ((const Test*)(tables.packed + plan.tests_at))[number];
    if (!SUMS) {
        const i32 value = value_of(plan, tables, column, number);
        return ((i32)test.low <= value) & (value <= (i32)test.high);
    }
    const i64* factors = (const i64*)(tables.packed + plan.factors_at);
    i64 sum = value_of(plan, tables, column, test.first_term);
    if (SUMS > 1 && test.kind == ROUNDED) {
        RoundedSum rounded = {0, 0};
        ROLLED for (u32 term = test.first_term; term < test.end_term; ++term) {
            rounded.add(factors[term], value_of(plan, tables, column, term));
        }
        sum = rounded.kept();
    } else {
        if (SUMS > 1) sum *= factors[test.first_term];
        ROLLED for (u32 term = test.first_term + 1; term < test.end_term; ++term) {
            sum += value_of(plan, tables, column, term) * (SUMS > 1 ? factors[term] : 1);
        }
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

__device__ __forceinline__ u8* plane_of(const Plan& plan, u32 test) {
    return plan.planes + ((u64)blockIdx.y * plan.tests + test) * plan.plane_quads * 16;
}

// Where a path leaves the truth of tests `first` to `first + 31`.
__device__ __forceinline__ u32& truth_of(const Plan& plan, u32 first, u32 path) {
    const u32 words = (plan.tests + 31) / 32;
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
    ROLLED for (u32 lowest = 0; !FINALS && lowest < plan.tests; lowest += 32) {
        const u32 test = lowest + lane_id();
        u32 hits = 0;
        ROLLED for (u32 base = first + 32 * warp_id(); base < end; base += blockDim.x) {
            const u32 path = base + lane_id();
            const u32 bits = transpose(path < end ? truth_of(plan, lowest, path) : 0);
            if (test >= plan.tests) continue;
            hits += __popc(bits);
            u8* bytes = plane_of(plan, test) + base / 8;
            if (plan.span % 32 == 0) {
                *(u32*)bytes = bits;
            } else {
                ROLLED for (u32 byte = 0; byte < 4 && base + 8 * byte < end; ++byte) {
                    bytes[byte] = bits >> 8 * byte;
                }
            }
        }
        if (hits) atomicAdd(&totals.singles[test], hits);
    }
    publish_totals(plan, totals);
}
