// A slot as the two ranking kernels see it.

#include "price/members.cuh"
#include "price/price.cuh"

enum { BY_LIFT, BY_EDGE, BY_PROBABILITY };

// A key orders by grade and then by lowest slot, so no two are equal. An unranked slot has key 0.
constexpr u32 SLOT_BITS = 22, LAST_SLOT = (1u << SLOT_BITS) - 1;

// A grade is a figure above 0, with 9 bits of exponent and 32 of fraction. The figure is a score if
// `is_sure`, which ranks it above all that were reduced to nothing and go by the unreduced figure.
__device__ __forceinline__ u64 key_of(f64 figure, bool is_sure, u32 slot) {
    const u64 rounded = (__double_as_longlong(figure) + (1 << 19) >> 20) - (767ll << 32);
    return (rounded | (u64)is_sure << 41) << SLOT_BITS | (LAST_SLOT - slot);
}
__device__ __forceinline__ u32 slot_of(u64 key) { return LAST_SLOT - (key & LAST_SLOT); }

// What every slot of a job needs, kept in shared memory.
struct Job {
    Header header;
    Scenario scenarios[MOST_CHOICES];
    u64 needs[MOST_CONDITIONS];
    f64 chances[MOST_CONDITIONS];  // over all scenarios
    u64 ever_out;
    u64 mass;

    // Called by the whole block, which it leaves at a barrier. It needs only the scenarios.
    __device__ void load(const Plan& plan) {
        if (threadIdx.x == 32) header = *plan.header;
        ROLLED for (u32 place = threadIdx.x; place < plan.conditions; place += blockDim.x) {
            needs[place] = plan.needs[place];
        }
        if (warp_id() == 0) {
            const u64 lost_mass = plan.header->lost_mass;
            u64 out = 0, sum = 0;
            ROLLED for (u32 choice = lane_id(); choice < plan.choices; choice += 32) {
                const Scenario& scenario = plan.scenarios[first(plan) + choice];
                scenarios[choice] = {scenario.out, scenario.weight, 0, scenario.ruled_out};
                out |= scenario.out, sum += scenario.weight;
            }
            out = or_of_lanes(out), sum = sum_of_lanes(sum);
            if (lane_id() == 0) ever_out = out, mass = sum * plan.paths - lost_mass;
        }
        __syncthreads();
    }

    // The block's last threads do this. A barrier must come before `independent`.
    __device__ void price_singles(const Plan& plan) {
        ROLLED for (u32 condition = blockDim.x - 1 - threadIdx.x;
                    mass && condition < plan.conditions;
                    condition += blockDim.x) {
            chances[condition] = all(plan).chance(all(plan).mass_of(plan, condition));
        }
    }

    __device__ static u64 first(const Plan& plan) { return (u64)blockIdx.y * plan.choices; }

    __device__ Standing all(const Plan& plan) const {
        return {scenarios, plan.singles + first(plan) * plan.tests, 0, mass};
    }

    // Those of a slot's needs that some scenario puts out.
    __device__ u64 missed_by(u32 members) const {
        return ever_out ? ever_out & needs_of(needs, members) : 0;
    }

    __device__ Standing standing(const Plan& plan, u32 members) const {
        const u64 missed = missed_by(members);
        return missed ? all(plan).needing(plan, missed) : all(plan);
    }

    // The product of the members' own chances.
    __device__ f64 independent(const Plan& plan, const Standing& standing, u32 members) const {
        f64 product = 1;
        ROLLED for (u32 place = 0, size = size_of(members); place < size; ++place) {
            const u32 member = member_at(members, place);
            product *=
                standing.needs ? standing.chance(standing.mass_of(plan, member)) : chances[member];
        }
        return product;
    }

    __device__ f64 payout(const Plan& plan, u32 members) const {
        ROLLED for (u32 low = 0, high = header.quotes; low < high;) {
            const u32 middle = (low + high) / 2, quoted = plan.quotes[middle].members;
            if (quoted == members) return plan.quotes[middle].odds;
            if (quoted < members) low = middle + 1;
            else high = middle;
        }
        const auto member = [&](u32 place) { return member_at(members, place); };
        return unquoted_payout(plan, size_of(members), member);
    }
};

// The sum of `value` over a team of neighbouring lanes. The whole warp calls this.
__device__ __forceinline__ u32 team_sum(u32 value, u32 lanes) {
    if (lanes == 32) return __reduce_add_sync(ALL_LANES, value);
#pragma unroll
    for (u32 distance = 1; distance < lanes; distance *= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}
