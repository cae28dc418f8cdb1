// Expand the request into the scenario that blockIdx.y stands for: its job's follow-up, its choice
// of options, its weight and its effects.

#include "common/plan.cuh"

// The inputs that a job puts out: none, then each other input, then each pair.
// Returns false for a job past the last, which pads a batch.
__device__ inline bool follow_up(const Request& request, u32 job, u64& forced) {
    const u32 others = request.header.others;
    forced = 0;
    if (job == 0) return true;
    if (job <= others) {
        forced = 1ull << request.other[job - 1];
        return true;
    }
    u32 pair = job - 1 - others;
    ROLLED for (u32 first = 0; first + 1 < others; ++first) {
        const u32 partners = others - 1 - first;
        if (pair < partners) {
            forced = 1ull << request.other[first] | 1ull << request.other[first + 1 + pair];
            return true;
        }
        pair -= partners;
    }
    return false;
}

__device__ inline u32 chosen_option(const Plan& plan, const Request& request, u32 input) {
    const u8* first = request.first_option;
    const u32 count = first[input + 1] - first[input];
    if (count == 1) return 0;
    u32 faster = 1;
    ROLLED for (u32 later = input + 1; later < plan.inputs; ++later) {
        faster *= first[later + 1] - first[later];
    }
    return blockIdx.y % plan.choices / faster % count;
}

__device__ inline u64 both_halves(const u32* halves) { return halves[0] | (u64)halves[1] << 32; }

// Called by a whole block of at least 256 threads. Fills `tops`, which has one more entry for moves
// without a `by`, and ends on a barrier. The scenario's first block also records it.
__device__ inline void expand_scenario(const Plan& plan, f64* tops) {
    __shared__ Request request;  // as far as its options
    __shared__ f64 chances[MOST_INPUTS];
    __shared__ u32 out[2], absent[2], uncertain[2];
    const u32 input = threadIdx.x;
    const bool is_input = input < plan.inputs;

    await_previous_kernel();
    // These loads wait on memory while the request crosses the bus.
    const f64 best_day = is_input ? plan.best_days[input] : 1;
    const u32 first_effect = is_input ? plan.effect_start[input] : 0;
    const u32 end_effect = is_input ? plan.effect_start[input + 1] : 0;
    ROLLED for (u32 word = threadIdx.x; word < plan.request_words; word += blockDim.x) {
        ((u64*)&request)[word] = ((const u64*)plan.request)[word];
    }
    if (blockIdx.x == 0 && blockIdx.y == 0) fetch_odds(plan);
    __syncthreads();

    f64 value = 1;
    bool wanted = true;
    if (input < MOST_INPUTS) {
        u64 forced;
        wanted = follow_up(request, request.header.first_job + blockIdx.y / plan.choices, forced);
        wanted &= blockIdx.y % plan.choices < request.header.choices;
        f64 chance = 1;
        if (is_input) {
            const u32 option = chosen_option(plan, request, input);
            const f64* chosen = request.options + 2 * (request.first_option[input] + option);
            const bool is_forced = forced >> input & 1;
            value = is_forced ? -1 : chosen[0];
            chance = !is_forced ? chosen[1] : option == 0;
        }
        chances[input] = chance;
        const u32 are_out = __ballot_sync(ALL_LANES, value < 0);
        const u32 are_absent = __ballot_sync(ALL_LANES, value <= 0);
        const u32 are_uncertain = __ballot_sync(ALL_LANES, chance != 1);
        if (lane_id() == 0) {
            out[warp_id()] = are_out;
            absent[warp_id()] = are_absent;
            uncertain[warp_id()] = are_uncertain;
        }
    }
    __syncthreads();

    if (is_input) {
        f64 effective = fmax(value, 0.0);
        ROLLED for (u32 effect = first_effect; effect < end_effect; ++effect) {
            if (both_halves(absent) >> plan.effect_without[effect] & 1) {
                effective = fmin(effective * plan.effect_factors[effect], 100.0);
            }
        }
        tops[input] = effective * best_day;
    }
    if (threadIdx.x == 0) tops[plan.inputs] = 1;

    if (blockIdx.x == 0) {
        if (threadIdx.x == MOST_INPUTS - 1) {
            f64 chance = wanted;
            ROLLED for (u64 left = both_halves(uncertain); left; left &= left - 1) {
                chance *= chances[__ffsll(left) - 1];
            }
            const u64 voiding = both_halves(out) & ~request.header.played;
            plan.scenarios[blockIdx.y] = {voiding, (u64)__double2ll_rn(chance * CERTAINTY), 0};
            if (blockIdx.y == 0) *plan.header = request.header;
        }
        ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += blockDim.x) {
            plan.singles[(u64)blockIdx.y * plan.tests + test] = 0;
        }
    }
    __syncthreads();
}
