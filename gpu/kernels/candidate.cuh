// A slot as the two ranking kernels see it.

#include "members.cuh"
#include "price.cuh"

enum { BY_LIFT, BY_EDGE, BY_PROBABILITY };

// A key orders by score and then by lowest slot, so no two are equal. An unranked slot has key 0.
constexpr u32 SLOT_BITS = 22, LAST_SLOT = (1u << SLOT_BITS) - 1;

__device__ __forceinline__ u64 key_of(i64 score, u32 slot) {
    return (u64)(score + M + 1) << SLOT_BITS | (LAST_SLOT - slot);
}
__device__ __forceinline__ u32 slot_of(u64 key) { return LAST_SLOT - (key & LAST_SLOT); }
__device__ __forceinline__ i64 score_of(u64 key) { return (i64)(key >> SLOT_BITS) - M - 1; }

// What every slot of a job needs, kept in shared memory.
struct Job {
    Header header;
    Scenario scenarios[MOST_CHOICES];
    u64 needs[MOST_CONDITIONS];
    u32 chances[MOST_CONDITIONS];  // over all scenarios

    // Called by the whole block; a barrier must follow.
    __device__ void load(const Plan& plan) {
        if (threadIdx.x == 0) header = *plan.header;
        ROLLED for (u32 place = threadIdx.x; place < max(plan.choices, plan.conditions); place += blockDim.x) {
            if (place < plan.choices) scenarios[place] = plan.scenarios[first(plan) + place];
            if (place < plan.conditions) needs[place] = plan.needs[place];
        }
    }

    // Called by the whole block, which then goes on; a barrier must come before `chances_of`.
    __device__ void price_singles(const Plan& plan) {
        const Standing all = {plan.scenarios + first(plan), singles(plan), 0};
        ROLLED for (u32 condition = blockDim.x - 1 - threadIdx.x; condition < plan.conditions;
             condition += blockDim.x) {
            chances[condition] = all.weight(plan) ? all.chance_of(plan, condition) : 0;
        }
    }

    __device__ static u64 first(const Plan& plan) { return (u64)blockIdx.y * plan.choices; }

    __device__ static const u32* singles(const Plan& plan) {
        return plan.singles + first(plan) * plan.conditions;
    }

    __device__ Standing standing(const Plan& plan, u32 members) const {
        u64 needed = 0;
#pragma unroll
        for (u32 place = 0; place < 4; ++place) needed |= needs[member_at(members, place)];
        return {scenarios, singles(plan), needed};
    }

    __device__ void chances_of(const Plan& plan, const Standing& standing, u32 members,
                               u32 (&result)[4]) const {
        const Standing all = {scenarios, standing.singles, 0};
        const bool everywhere = standing.weight(plan) == all.weight(plan);
#pragma unroll
        for (u32 place = 0; place < 4; ++place) {
            const u32 condition = member_at(members, place);
            result[place] = everywhere ? chances[condition] : standing.chance_of(plan, condition);
        }
    }

    __device__ u64 payout(const Plan& plan, u32 members) const {
        ROLLED for (u32 low = 0, high = header.quotes; low < high;) {
            const u32 middle = (low + high) / 2, quoted = plan.quotes[2 * middle];
            if (quoted == members) return plan.quotes[2 * middle + 1];
            if (quoted < members) low = middle + 1;
            else high = middle;
        }
        const u32 literals[4] = {member_at(members, 0), member_at(members, 1), member_at(members, 2),
                                 member_at(members, 3)};
        return unquoted_payout(plan, literals, size_of(members));
    }
};
