// From hits to a combination's figures, in integers.

#include "plan.cuh"

enum { SLOT, SCORE, HITS, PROBABILITY, STANDARD_ERROR, INDEPENDENT, LIFT, PAYOUT, STANDS,
       FAIR_ODDS, EDGE, STATUS, MEMBERS, ROW = MEMBERS + 4 };
enum { PRICED, REDUNDANT, VOID };
constexpr u32 OPPOSITE = 256;

// One job's scenarios, as seen by a combination that needs the inputs in `needs`.
struct Standing {
    const Scenario* scenarios;
    const u32* singles;
    u64 needs;

    __device__ bool stands_in(u32 choice) const {
        return scenarios[choice].weight && !(scenarios[choice].out & needs);
    }

    __device__ u32 weight(const Plan& plan) const {
        u32 sum = 0;
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            if (stands_in(choice)) sum += scenarios[choice].weight;
        }
        return sum;
    }

    __device__ u32 share(const Plan& plan) const {
        return (u64)weight(plan) * M / Standing{scenarios, singles, 0}.weight(plan);
    }

    // `mass` is the sum of weight times hits.
    __device__ u32 chance(const Plan& plan, u64 mass) const {
        return mass * M / ((u64)weight(plan) * plan.paths);
    }

    __device__ u32 chance_of(const Plan& plan, u32 literal) const {
        u64 mass = 0;
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            const u32 hits = singles[choice * plan.conditions + literal % OPPOSITE];
            const u32 weight = stands_in(choice) ? scenarios[choice].weight : 0;
            mass += (u64)weight * (literal < OPPOSITE ? hits : plan.paths - hits);
        }
        return chance(plan, mass);
    }
};

__device__ inline u32 standard_error(const Plan& plan, u32 probability) {
    const u64 variance = (u64)probability * (M - probability) / plan.paths;
    u64 root = (u32)sqrtf((float)variance);  // within one of the integer root
    if (root * root > variance) --root;
    if ((root + 1) * (root + 1) <= variance) ++root;
    return max((u32)root, M / plan.paths) + 1;
}

// `size` is at most N; the loops unroll so that short lists stay in registers.
template <u32 N>
__device__ __forceinline__ u64 lifted(u64 figure, const u32 (&chances)[N], u32 size) {
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place < size) figure = min(figure * M / max(chances[place], 1u), (u64)M * M);
    }
    return figure;
}

// What a combination pays without a quote, or 0.
template <u32 N>
__device__ __forceinline__ u64 unquoted_payout(const Plan& plan, const u32 (&literals)[N], u32 size) {
    if (size > 1 && !plan.product_payout) return 0;
    u64 payout = M;
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place >= size) continue;
        const u32 odds = literals[place] < OPPOSITE ? plan.odds[literals[place]] : 0;
        payout = min(payout * odds / M, 5000ull * M);
    }
    return payout;
}

__device__ __forceinline__ i64 edge_of(u32 probability, u64 payout) {
    return (i64)(probability * payout / M) - M;
}

// Fills HITS to EDGE.
template <u32 N>
__device__ __forceinline__ void write_figures(const Plan& plan, i64* row, const Standing& standing,
                                              const u32 (&chances)[N], u32 size, u32 hits,
                                              u32 probability, u64 payout) {
    u64 independent = M;
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place < size) independent = independent * chances[place] / M;
    }
    row[HITS] = hits;
    row[PROBABILITY] = probability;
    row[STANDARD_ERROR] = standard_error(plan, probability);
    row[INDEPENDENT] = independent;
    row[LIFT] = lifted(probability, chances, size);
    row[PAYOUT] = payout;
    row[STANDS] = standing.share(plan);
    row[FAIR_ODDS] = probability ? (u64)M * M / probability : 0;
    row[EDGE] = payout ? edge_of(probability, payout) : 0;
}
