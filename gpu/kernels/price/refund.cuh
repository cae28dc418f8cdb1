// What lines that land exactly add to a slot's chance of its whole payout.
//
//   for s in scenarios, pattern in 1 .. 15:    # a bit for each member that lands; the others win
//       refund += weight[s] * popcount(the paths of s with that pattern) * gain(pattern)
//
// The counts are exact and the patterns are added in order, so no schedule changes the double.

#include "price/candidate.cuh"

constexpr u32 PATTERNS = 16;
constexpr u32 REFUND_THREADS = 512;  // at most, in a block: the counts need many registers

// What a slot's members do where their lines land.
struct Landings {
    f64 worth[4];  // the share of its odds that each then pays
    u32 half_won, half_lost, all;  // a bit per member

    // The share of the payout that a pattern pays, less the 1 that a hit counts already.
    __device__ __forceinline__ f64 gain(u32 pattern, f64 stake) const {
        f64 share = 1;
#pragma unroll
        for (u32 place = 0; place < 4; ++place) {
            if (pattern >> place & 1) share *= worth[place];
            if ((pattern & half_lost) >> place & 1) stake *= 0.5;
        }
        const bool wins = pattern != all || half_won;
        return (wins ? fmax(share, stake) : stake) - !(pattern & ~half_won);
    }
};

// `standing` is a `Standing`, or its weighted form.
template <typename Masses>
__device__ __forceinline__ Landings landings_of(const Plan& plan, const Masses& standing,
                                                u32 members, f64 payout) {
    const u32 size = size_of(members);
    Landings landings = {{}, 0, 0, (1u << size) - 1};
    ROLLED for (u32 place = 0; place < 4; ++place) {
        const u32 member = member_at(members, place);
        const u32 won = plan.halves[2 * member], back = plan.halves[2 * member + 1];
        f64 numerator = 1, denominator = size == 1 ? payout : plan.odds[member];
        if (back && !denominator) {  // a leg without odds drops out at its own fair chance
            const auto lands = standing.mass_of(plan, plan.conditions + member);
            numerator = 2 * standing.mass_of(plan, member) - won * lands;
            denominator = standing.at_stake(plan, plan.conditions + member, back);
            if (numerator > denominator) numerator = denominator = 1;  // as ratios may make it
        }
        // Rotate rather than index, which would move `worth` out of registers.
        f64* worth = landings.worth;
        worth[0] = worth[1], worth[1] = worth[2], worth[2] = worth[3];
        worth[3] = back ? 0.5 * won + 0.5 * back * (numerator / denominator) : 0;
        if (place < size) landings.half_won |= won << place;
        if (place < size) landings.half_lost |= (won + back == 1) << place;
    }
    return landings;
}

// Called by a whole warp, with a team of `lanes` for each slot. It is 0 for one that is EXCLUDED.
__device__ __forceinline__ f64 refund_of(const Plan& plan, const Job& job, u32 members, u32 lanes) {
    bool is_wanted = members != EXCLUDED;
    if (!is_wanted) members = 0;
    const Standing standing = job.standing(plan, members);
    const u32 size = size_of(members), words = 4 * plan.plane_quads;
    bool does_land = false;
    ROLLED for (u32 place = 0; is_wanted && place < size; ++place) {
        does_land |= standing.mass_of(plan, plan.conditions + member_at(members, place)) > 0;
    }
    const f64 payout = does_land ? job.payout(plan, members) : 0;
    if (!__any_sync(ALL_LANES, is_wanted = payout > 0)) return 0;

    const Landings landings = landings_of(plan, standing, members, payout);
    const f64 stake = 1 / payout;
    f64 total = 0;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        const u32* planes =
            (const u32*)plan.planes + (Job::first(plan) + choice) * plan.tests * words;
        const u32 end = is_wanted && standing.stands_in(choice) ? words : 0;
        u32 counts[PATTERNS] = {};
        ROLLED for (u32 word = lane_id() % lanes; word < end; word += lanes) {
            u32 sides[4][2];  // [member] -> where it wins outright, and where it lands
#pragma unroll
            for (u32 place = 0; place < 4; ++place) {
                const u32 at = member_at(members, place) * words + word;
                sides[place][1] = place < size ? planes[at + plan.conditions * words] : 0;
                sides[place][0] = place < size ? planes[at] & ~sides[place][1] : ALL_LANES;
            }
#pragma unroll
            for (u32 pattern = 1; pattern < PATTERNS; ++pattern) {
                counts[pattern] += __popc(sides[0][pattern & 1] & sides[1][pattern >> 1 & 1] &
                                          sides[2][pattern >> 2 & 1] & sides[3][pattern >> 3]);
            }
        }
#pragma unroll
        for (u32 pattern = 1; pattern < PATTERNS; ++pattern) {
            const u64 mass = team_sum(counts[pattern], lanes) * job.scenarios[choice].weight;
            if (mass) total += (f64)mass * landings.gain(pattern, stake);
        }
    }
    return is_wanted ? total / (f64)standing.mass : 0;
}
