// From a combination's hits to its row: the counts from which the host makes its figures.

#include "common/plan.cuh"

enum { SLOT, GRADE, HITS, MASS, STANDING, WHOLE, INDEPENDENT, PAYOUT, REFUND, STATUS, MEMBERS,
       ROW = MEMBERS + 4 };
enum { PRICED, REDUNDANT, VOID };
constexpr u32 OPPOSITE = 256;

// One job's scenarios, as seen by a combination that needs the inputs in `needs`.
struct Standing {
    const Scenario* scenarios;
    const u32* singles;
    u64 needs;
    u64 mass;  // of all the paths of those in which it stands

    __device__ bool stands_in(u32 choice) const {
        return scenarios[choice].weight && !(scenarios[choice].out & needs);
    }

    // The same scenarios, for other needs.
    __device__ Standing needing(const Plan& plan, u64 inputs) const {
        Standing other = {scenarios, singles, inputs, 0};
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            const u32 left = plan.paths - scenarios[choice].ruled_out;
            if (other.stands_in(choice)) other.mass += scenarios[choice].weight * left;
        }
        return other;
    }

    // The sum of weight times the paths on which a test holds.
    __device__ u64 mass_of(const Plan& plan, u32 test) const {
        u64 held = 0;
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            const u64 weight = stands_in(choice) ? scenarios[choice].weight : 0;
            held += weight * singles[choice * plan.tests + test];
        }
        return held;
    }

    // The mass of the halves of a stake that stay in play, if `back` return where a line lands.
    __device__ u64 at_stake(const Plan& plan, u32 landing, u32 back) const {
        return 2 * mass - back * mass_of(plan, landing);
    }

    __device__ f64 chance(u64 part) const { return (f64)part / (f64)mass; }
};

__device__ inline Standing all_scenarios(const Plan& plan) {
    return Standing{plan.scenarios, plan.singles, 0, 0}.needing(plan, 0);
}

// What a combination pays without a quote, or 0. `literal_at` gives each of its literals.
template <typename Literals>
__device__ __forceinline__ f64 unquoted_payout(const Plan& plan, u32 size, Literals literal_at) {
    if (size > 1 && !plan.product_payout) return 0;
    f64 payout = 1;
    ROLLED for (u32 place = 0; place < size; ++place) {
        const u32 literal = literal_at(place);
        payout *= literal < OPPOSITE ? plan.odds[literal] : 0;
    }
    return payout;
}
