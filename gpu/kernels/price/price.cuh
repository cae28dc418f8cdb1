// From hits to a combination's figures, in integers.

#include "common/plan.cuh"

enum { SLOT, SCORE, HITS, PROBABILITY, STANDARD_ERROR, INDEPENDENT, LIFT, PAYOUT, STANDS,
       FAIR_ODDS, EDGE, STATUS, MEMBERS, ROW = MEMBERS + 4 };
enum { PRICED, REDUNDANT, VOID };
constexpr u32 OPPOSITE = 256;

// One job's scenarios, as seen by a combination that needs the inputs in `needs`.
struct Standing {
    const Scenario* scenarios;
    const u32* singles;
    u64 needs;
    u32 weight;  // of those in which it stands

    __device__ bool stands_in(u32 choice) const {
        return scenarios[choice].weight && !(scenarios[choice].out & needs);
    }

    // The same scenarios, for other needs.
    __device__ Standing needing(const Plan& plan, u64 inputs) const {
        Standing other = {scenarios, singles, inputs, 0};
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            if (other.stands_in(choice)) other.weight += scenarios[choice].weight;
        }
        return other;
    }

    __device__ u32 share_of(const Standing& all) const {
        return weight == all.weight ? M : divide((u64)weight * M, all.weight);
    }

    // `mass` is the sum of weight times hits.
    __device__ u32 chance(const Plan& plan, u64 mass) const {
        return divide(mass * M, (u64)weight * plan.paths);
    }

    __device__ u32 chance_of(const Plan& plan, u32 literal) const {
        u64 mass = 0;
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            const u32 hits = singles[choice * plan.conditions + literal % OPPOSITE];
            const u32 counted = stands_in(choice) ? scenarios[choice].weight : 0;
            mass += (u64)counted * (literal < OPPOSITE ? hits : plan.paths - hits);
        }
        return chance(plan, mass);
    }
};

__device__ inline Standing all_scenarios(const Plan& plan) {
    return Standing{plan.scenarios, plan.singles, 0, 0}.needing(plan, 0);
}

__device__ __forceinline__ u64 fair_odds(u32 probability) {
    return probability ? divide((u64)M * M, probability) : 0;
}

__device__ inline u32 standard_error(const Plan& plan, u32 probability) {
    const u64 variance = divide((u64)probability * (M - probability), plan.paths);
    u64 root = (u32)sqrtf((float)variance);  // within one of the integer root
    if (root * root > variance) --root;
    if ((root + 1) * (root + 1) <= variance) ++root;
    return max((u32)root, plan.least_error) + 1;
}

// `size` is at most N; the loops unroll so that short lists stay in registers.
template <u32 N>
__device__ __forceinline__ u64 lifted(u64 figure, const u32 (&chances)[N], u32 size) {
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place >= size) break;
        const u32 chance = max(chances[place], 1u);
        figure = divide(min(figure, (u64)M * chance) * M, chance);  // at most M * M
    }
    return figure;
}

// What a combination pays without a quote, or 0.
template <u32 N>
__device__ __forceinline__ u64 unquoted_payout(const Plan& plan, const u32 (&literals)[N],
                                               u32 size) {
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

// A combination that stands, ready to price.
template <u32 N>
struct Priced {
    u32 chances[N];
    u32 size, hits, probability, stands;
    u64 payout;
};

constexpr u32 PARTS = 4;

// Together the parts fill HITS to EDGE. Each is a chain of divisions, so each gets a warp.
template <u32 N>
__device__ __forceinline__ void write_figures(const Plan& plan, const Priced<N>& priced, u32 part,
                                              i64* row) {
    if (part == 0) {
        row[LIFT] = lifted(priced.probability, priced.chances, priced.size);
    } else if (part == 1) {
        u64 independent = M;
#pragma unroll
        for (u32 place = 0; place < N; ++place) {
            if (place >= priced.size) break;
            independent = independent * priced.chances[place] / M;
        }
        row[INDEPENDENT] = independent;
    } else if (part == 2) {
        row[STANDARD_ERROR] = standard_error(plan, priced.probability);
        row[FAIR_ODDS] = fair_odds(priced.probability);
    } else {
        row[HITS] = priced.hits, row[PROBABILITY] = priced.probability;
        row[STANDS] = priced.stands, row[PAYOUT] = priced.payout;
        row[EDGE] = priced.payout ? edge_of(priced.probability, priced.payout) : 0;
    }
}
