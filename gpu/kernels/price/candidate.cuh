// A slot as the two ranking kernels see it.

#include "price/members.cuh"
#include "price/price.cuh"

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
    u64 ever_out;
    u32 weight;

    // Called by the whole block, which it leaves at a barrier. It needs only the tables kernel.
    __device__ void load(const Plan& plan) {
        if (threadIdx.x == 32) header = *plan.header;
        ROLLED for (u32 place = threadIdx.x; place < plan.conditions; place += blockDim.x) {
            needs[place] = plan.needs[place];
        }
        if (warp_id() == 0) {
            u64 out = 0;
            u32 sum = 0;
            ROLLED for (u32 choice = lane_id(); choice < plan.choices; choice += 32) {
                const Scenario& scenario = plan.scenarios[first(plan) + choice];
                scenarios[choice] = {scenario.out, scenario.weight, 0};
                out |= scenario.out, sum += scenario.weight;
            }
            out = or_of_lanes(out), sum = __reduce_add_sync(ALL_LANES, sum);
            if (lane_id() == 0) ever_out = out, weight = sum;
        }
        __syncthreads();
    }

    // The block's last threads do this. A barrier must come before `chances_of`.
    __device__ void price_singles(const Plan& plan) {
        ROLLED for (u32 condition = blockDim.x - 1 - threadIdx.x;
                    weight && condition < plan.conditions;
                    condition += blockDim.x) {
            chances[condition] = all(plan).chance_of(plan, condition);
        }
    }

    __device__ static u64 first(const Plan& plan) { return (u64)blockIdx.y * plan.choices; }

    __device__ Standing all(const Plan& plan) const {
        return {scenarios, plan.singles + first(plan) * plan.conditions, 0, weight};
    }

    // Those of a slot's needs that some scenario puts out.
    __device__ u64 missed_by(u32 members) const {
        if (!ever_out) return 0;
        return ever_out & (needs[member_at(members, 0)] | needs[member_at(members, 1)] |
                           needs[member_at(members, 2)] | needs[member_at(members, 3)]);
    }

    __device__ Standing standing(const Plan& plan, u32 members) const {
        const u64 missed = missed_by(members);
        return missed ? all(plan).needing(plan, missed) : all(plan);
    }

    __device__ void chances_of(const Plan& plan, const Standing& standing, u32 members,
                               u32 (&result)[4]) const {
#pragma unroll
        for (u32 place = 0; place < 4; ++place) result[place] = chances[member_at(members, place)];
        ROLLED for (u32 place = 0; standing.needs && place < 4; ++place) {
            // Rotate rather than index, which would move `result` out of registers.
            result[0] = result[1], result[1] = result[2], result[2] = result[3];
            result[3] = standing.chance_of(plan, member_at(members, place));
        }
    }

    __device__ u64 payout(const Plan& plan, u32 members) const {
        ROLLED for (u32 low = 0, high = header.quotes; low < high;) {
            const u32 middle = (low + high) / 2, quoted = plan.quotes[2 * middle];
            if (quoted == members) return plan.quotes[2 * middle + 1];
            if (quoted < members) low = middle + 1;
            else high = middle;
        }
        const u32 literals[4] = {member_at(members, 0), member_at(members, 1),
                                 member_at(members, 2), member_at(members, 3)};
        return unquoted_payout(plan, literals, size_of(members));
    }
};
