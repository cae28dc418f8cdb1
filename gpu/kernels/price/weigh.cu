// Rank paths that differ in weight, from planes that mask.cu has masked.
//
//   for slot in slots, run in RUNS:         # a thread to each; a run is some words of a plane
//       for s in scenarios in which the slot stands, path in run:
//           if all the slot's conditions hold: sums[run] += masses[s][path]
//   mass[slot] = sums[0] + sums[1] + ...
//
// Every engine adds in this order, so all get the same doubles.

#include "price/select.cuh"

constexpr u32 RUNS = 128;
constexpr u32 SLOTS_AT_ONCE = 4;
constexpr f64 LEAST_INDEPENDENT = 1e-300, MOST_FIGURE = 0x1p255;

struct __align__(16) Masses {
    f64 own, squared;
};

// The words of a plane that one thread adds up.
struct Run {
    u32 first, end;

    __device__ Run(const Plan& plan, u32 number) {
        const u32 words = (plan.paths + 63) / 64, size = (words + RUNS - 1) / RUNS;
        first = number * size, end = min(first + size, words);
    }
};

__device__ __forceinline__ const u64* plane_at(const Plan& plan, u32 scenario, u32 test) {
    return (const u64*)plan.planes + ((u64)scenario * plan.tests + test) * plan.plane_quads * 2;
}

__device__ __forceinline__ const Masses* masses_at(const Plan& plan, u32 scenario, u32 word) {
    return (const Masses*)plan.masses + (u64)scenario * plan.paths + 64 * word;
}

__device__ __forceinline__ void add_paths(const Masses* masses, u64 bits, Masses& sums) {
    // Halves, since the GPU finds a bit among 32 in one instruction.
    ROLLED for (u32 half = 0; half < 2; ++half, masses += 32) {
        ROLLED for (u32 left = bits >> 32 * half; left; left &= left - 1) {
            const Masses path = masses[__ffs(left) - 1];
            sums.own += path.own, sums.squared += path.squared;
        }
    }
}

__device__ __forceinline__ f64 sum_of_runs(const f64* runs) {
    f64 total = 0;
#pragma unroll 16
    for (u32 run = 0; run < RUNS; ++run) total += runs[run];
    return total;
}

// Where the mass on which a test holds is kept. For a line's landing, the next has where it fails.
__device__ __forceinline__ f64* test_mass(const Plan& plan, u32 scenario, u32 test) {
    return plan.test_masses + 2 * (scenario * plan.tests + test);
}

// A block finds the mass on which one test holds in one scenario. Past the last test, the blocks
// find those on which each line does not land.
extern "C" __global__ void __launch_bounds__(RUNS) weigh_tests(const __grid_constant__ Plan plan) {
    __shared__ f64 runs[RUNS];
    await_previous_kernel();
    const bool fails = blockIdx.x >= plan.tests;
    const u32 test = blockIdx.x - fails * plan.conditions, scenario = blockIdx.y;
    if (scenario >= plan.known->scenarios) return;
    const u64* mask = (const u64*)(plan.known + 1) + (u64)scenario * plan.plane_quads * 2;
    const Run run(plan, threadIdx.x);
    Masses sums = {0, 0};
    ROLLED for (u32 word = run.first; word < run.end; ++word) {
        const u64 bits = plane_at(plan, scenario, test)[word] ^ (fails ? mask[word] : 0);
        add_paths(masses_at(plan, scenario, word), bits, sums);
    }
    runs[threadIdx.x] = sums.own;
    __syncthreads();
    if (threadIdx.x == 0) test_mass(plan, scenario, test)[fails] = sum_of_runs(runs);
}

// The scenarios as a slot sees them: the weighted form of `Standing`.
struct WeighedStanding {
    const Scenario* scenarios;
    u32 count;
    u64 needs;
    f64 mass, squared, whole, most_squared;

    __device__ WeighedStanding(const Plan& plan, const Job& job, u32 members)
        : scenarios(job.scenarios), count(plan.known->scenarios), needs(job.missed_by(members)) {
        mass = squared = whole = most_squared = 0;
        ROLLED for (u32 scenario = 0; scenario < count; ++scenario) {
            const f64* totals = plan.known->totals + 2 * scenario;
            whole += totals[0], most_squared = fmax(most_squared, totals[1]);
            if (stands_in(scenario)) mass += totals[0], squared += totals[1];
        }
    }

    __device__ bool stands_in(u32 scenario) const { return !(scenarios[scenario].out & needs); }

    __device__ f64 mass_of(const Plan& plan, u32 test) const {
        f64 held = 0;
        ROLLED for (u32 scenario = 0; scenario < count; ++scenario) {
            if (stands_in(scenario)) held += *test_mass(plan, scenario, test);
        }
        return held;
    }

    // Where a line lands on most of the mass, subtracting that would leave mostly its error.
    __device__ f64 at_stake(const Plan& plan, u32 landing, u32 back) const {
        f64 total = 0;
        ROLLED for (u32 scenario = 0; scenario < count; ++scenario) {
            if (!stands_in(scenario)) continue;
            const f64 own = plan.known->totals[2 * scenario];
            const f64* sides = test_mass(plan, scenario, landing);
            total += 2 * sides[0] > own ? 2 * sides[1] + (2 - back) * sides[0]
                                        : 2 * own - back * sides[0];
        }
        return total;
    }
};

// What the threads of one slot have found.
struct Tally {
    f64 runs[3][RUNS + 1];  // its own mass, the squared one, and the refund; then their sums
    u32 hits, matters;
};

__device__ __forceinline__ void tally_run(const Plan& plan, const WeighedStanding& standing,
                                          u32 members, u32 number, Tally& tally) {
    const Run run(plan, number);
    const u32 size = size_of(members);
    Masses sums = {0, 0};
    u32 hits = 0, matters = 0;
    ROLLED for (u32 scenario = 0; scenario < standing.count; ++scenario) {
        ROLLED for (u32 word = run.first; standing.stands_in(scenario) && word < run.end; ++word) {
            u64 sides[4], joint = ~0ull, one_fails = 0;
#pragma unroll
            for (u32 place = 0; place < 4; ++place) {
                const u64* plane = plane_at(plan, scenario, member_at(members, place));
                sides[place] = place < size ? plane[word] : ~0ull;
                one_fails = (one_fails & sides[place]) | (joint & ~sides[place]);
                joint &= sides[place];
            }
#pragma unroll
            for (u32 place = 0; place < 4; ++place) {
                matters |= ((one_fails & ~sides[place]) != 0) << place;
            }
            hits += __popcll(joint);
            add_paths(masses_at(plan, scenario, word), joint, sums);
        }
    }
    tally.runs[0][number] = sums.own, tally.runs[1][number] = sums.squared;
    if (hits) atomicAdd(&tally.hits, hits);
    if (matters) atomicOr(&tally.matters, matters);
}

// What the paths of one run on which a line lands add. See refund.cuh.
__device__ __forceinline__ f64 refund_in_run(const Plan& plan, const Job& job,
                                             const WeighedStanding& standing, u32 members,
                                             u32 number) {
    const f64 payout = job.payout(plan, members);
    if (!payout) return 0;
    const Landings landings = landings_of(plan, standing, members, payout);
    const Run run(plan, number);
    const u32 size = size_of(members);
    const f64 stake = 1 / payout;
    f64 total = 0;
    ROLLED for (u32 scenario = 0; scenario < standing.count; ++scenario) {
        ROLLED for (u32 word = run.first; standing.stands_in(scenario) && word < run.end; ++word) {
            u64 lands[4], alive = ~0ull, landed = 0;
#pragma unroll
            for (u32 place = 0; place < 4; ++place) {
                const u32 member = member_at(members, place);
                const u64 there = plane_at(plan, scenario, plan.conditions + member)[word];
                alive &= plane_at(plan, scenario, member)[word] | there;
                landed |= lands[place] = place < size ? there : 0;
            }
            ROLLED for (u64 left = alive & landed; left; left &= left - 1) {
                const u32 bit = __ffsll(left) - 1;
                u32 pattern = 0;
#pragma unroll
                for (u32 place = 0; place < 4; ++place) pattern |= (lands[place] >> bit & 1) << place;
                total += masses_at(plan, scenario, word)[bit].own * landings.gain(pattern, stake);
            }
        }
    }
    return total;
}

// Record a slot's figures, and return its key.
__device__ __forceinline__ u64 score_weighed(const Plan& plan, const Job& job,
                                             const WeighedStanding& standing, u32 slot, u32 members,
                                             const Tally& tally) {
    const u32 size = size_of(members);
    if (!tally.hits || (size > 1 && tally.matters != (1u << size) - 1)) return 0;
    const f64 mass = tally.runs[0][RUNS], squared = tally.runs[1][RUNS];
    const f64 chance = mass / standing.mass, stands = standing.mass / standing.whole;
    f64 independent = 1;
    ROLLED for (u32 place = 0; place < size; ++place) {
        independent *= standing.mass_of(plan, member_at(members, place)) / standing.mass;
    }
    independent = fmax(independent, LEAST_INDEPENDENT);
    const f64 misses = chance * (standing.squared - squared) * chance;
    const f64 times = standing.squared / standing.most_squared;
    const f64 spread = plan.known->is_ratio
                           ? squared * times - mass * (mass / plan.paths)
                           : ((1 - chance) * squared * (1 - chance) + misses) * times;
    f64 error = sqrt(fmax(spread, 0.0)) / standing.mass;
    if (chance > 0.5) error = fmax(error, job.header.one_path);
    const f64 refund = tally.runs[2][RUNS] / standing.mass;
    plan.weighed[slot] = {chance, stands, error, independent, refund, tally.hits};

    const f64 counted = job.header.by == BY_EDGE ? chance + refund : chance;
    const f64 sure = counted - job.header.caution * error;
    f64 figure = sure > 0 ? sure : counted;
    if (job.header.by == BY_LIFT) figure /= independent;
    if (job.header.by == BY_EDGE) {
        const f64 payout = job.payout(plan, members);
        if (!payout) return 0;
        figure *= payout;
    }
    return key_of(fmin(fmax(figure, 1 / MOST_FIGURE), MOST_FIGURE), sure > 0, slot);
}

// It leaves the keys, and each block's best, as fold.cu does.
template <bool REFUNDS>
__device__ __forceinline__ void weigh_all(const Plan& plan) {
    __shared__ Job job;
    __shared__ Tally tallies[SLOTS_AT_ONCE];
    __shared__ u64 best;
    __shared__ u32 ranked;
    const u32 place = threadIdx.x % SLOTS_AT_ONCE, number = threadIdx.x / SLOTS_AT_ONCE;
    Tally& tally = tallies[place];
    if (threadIdx.x == 0) best = 0, ranked = 0;
    job.load(plan);
    await_previous_kernel();

    ROLLED for (u32 base = 0; base < plan.fold_keys; base += SLOTS_AT_ONCE) {
        const u32 slot = base * gridDim.x + blockIdx.x * SLOTS_AT_ONCE + place;
        const u32 members = slot < plan.slots ? plan.members[slot] : EXCLUDED;
        const bool is_wanted = members != EXCLUDED;
        const WeighedStanding standing(plan, job, is_wanted ? members : 0);
        if (number == 0) tally.hits = 0, tally.matters = 0;
        __syncthreads();
        if (is_wanted) {
            tally_run(plan, standing, members, number, tally);
            tally.runs[2][number] = REFUNDS ? refund_in_run(plan, job, standing, members, number) : 0;
        }
        __syncthreads();
        if (is_wanted && number < 3) tally.runs[number][RUNS] = sum_of_runs(tally.runs[number]);
        __syncthreads();
        if (number) continue;
        const u64 key = is_wanted ? score_weighed(plan, job, standing, slot, members, tally) : 0;
        plan.keys[((u64)blockIdx.x << plan.fold_key_bits) + base + place] = key;
        if (key) atomicMax(&best, key), atomicAdd(&ranked, 1u);
    }
    __syncthreads();
    if (threadIdx.x == 0) plan.bests[2 * blockIdx.x] = best, plan.bests[2 * blockIdx.x + 1] = ranked;
}

extern "C" __global__ void __launch_bounds__(SLOTS_AT_ONCE* RUNS, 2)
    weigh_slots(const __grid_constant__ Plan plan) {
    weigh_all<false>(plan);
}

extern "C" __global__ void __launch_bounds__(SLOTS_AT_ONCE* RUNS)
    weigh_slots_with_refunds(const __grid_constant__ Plan plan) {
    weigh_all<true>(plan);
}

extern "C" __global__ void __launch_bounds__(512) select_weighed(const __grid_constant__ Plan plan) {
    __shared__ Job job;
    job.load(plan);
    await_previous_kernel();
    select_slots<false, true>(plan, job);
}
