// Fold and price the combinations of a query, a block to each.

#include "price/price.cuh"

constexpr u32 MOST_LITERALS = 16;

struct Question {
    u32 literals[MOST_LITERALS];
    f64 chances[MOST_LITERALS];
    u32 size, hits;
    f64 quoted;
    u64 needs;
    u64 mass;
    u32 matter;  // a bit for each literal that is the only one to fail on some path
};

// The bits of one word of a plane that stand for real paths. An opposite would count the padding.
__device__ __forceinline__ u32 real_paths(const Plan& plan, u32 word) {
    const u32 count = plan.paths - min(32 * word, plan.paths);
    return count >= 32 ? ALL_LANES : (1u << count) - 1;
}

__device__ __forceinline__ void fold_question(const Plan& plan, const Standing& standing,
                                              Question& question) {
    const u32 words = (plan.paths + 31) / 32;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        const u32* planes =
            (const u32*)plan.planes + (u64)choice * plan.tests * plan.plane_quads * 4;
        u32 hits = 0, matter = 0;
        ROLLED for (u32 word = threadIdx.x; word < words; word += blockDim.x) {
            u32 bits[MOST_LITERALS], all = real_paths(plan, word), all_but_one = 0;
#pragma unroll
            for (u32 place = 0; place < MOST_LITERALS; ++place) {
                bits[place] = ALL_LANES;
                if (place >= question.size) continue;
                const u32 literal = question.literals[place];
                bits[place] = planes[literal % OPPOSITE * plan.plane_quads * 4 + word] ^
                              (literal < OPPOSITE ? 0 : ALL_LANES);
            }
#pragma unroll
            for (u32 place = 0; place < MOST_LITERALS; ++place) {
                all_but_one = (all_but_one & bits[place]) | (all & ~bits[place]);
                all &= bits[place];
            }
#pragma unroll
            for (u32 place = 0; place < MOST_LITERALS; ++place) {
                if (all_but_one & ~bits[place]) matter |= 1u << place;
            }
            hits += __popc(all);
        }
        hits = __reduce_add_sync(ALL_LANES, hits);
        matter = __reduce_or_sync(ALL_LANES, matter);
        if (lane_id() == 0) {
            atomicAdd(&question.hits, hits);
            atomicAdd(&question.mass, (u64)hits * standing.scenarios[choice].weight);
            atomicOr(&question.matter, matter);
        }
    }
}

// Called by one whole warp.
__device__ __forceinline__ void load_question(const Plan& plan, u32 number, Question& question) {
    const bool in_row = lane_id() < MOST_LITERALS;
    const i32 literal = in_row ? plan.literals[number * MOST_LITERALS + lane_id()] : -1;
    const f64 quoted = lane_id() == 0 ? plan.quoted[number] : 0;
    const u64 needs = or_of_lanes(literal >= 0 ? plan.needs[literal % OPPOSITE] : 0);
    const u32 size = __popc(__ballot_sync(ALL_LANES, literal >= 0));
    if (in_row) question.literals[lane_id()] = literal;
    if (lane_id() == 0) {
        question.size = size, question.quoted = quoted, question.needs = needs;
        question.hits = 0, question.mass = 0, question.matter = 0;
    }
}

// The block has at least two warps.
extern "C" __global__ void __launch_bounds__(512)
    price_questions(const __grid_constant__ Plan plan) {
    __shared__ Question question;
    __shared__ i64 row[MEMBERS];
    const Standing all = all_scenarios(plan);
    const u32 questions = plan.header->questions;

    ROLLED for (u32 number = blockIdx.x; number < questions; number += gridDim.x) {
        if (threadIdx.x < MEMBERS) row[threadIdx.x] = threadIdx.x == STATUS ? VOID : 0;
        if (warp_id() == 0) load_question(plan, number, question);
        __syncthreads();

        await_previous_kernel();
        const Standing standing = all.needing(plan, question.needs);
        const u32 size = question.size;
        if (const u32 place = blockDim.x - 1 - threadIdx.x; standing.mass && place < size) {
            const u32 literal = question.literals[place];
            const u64 held = standing.mass_of(plan, literal % OPPOSITE);
            question.chances[place] =
                standing.chance(literal < OPPOSITE ? held : standing.mass - held);
        }
        fold_question(plan, standing, question);
        __syncthreads();

        if (threadIdx.x == 0 && standing.mass) {
            const auto literal_at = [&](u32 place) { return question.literals[place]; };
            const f64 payout =
                question.quoted ? question.quoted : unquoted_payout(plan, size, literal_at);
            f64 independent = 1;
            ROLLED for (u32 place = 0; place < size; ++place) {
                independent *= question.chances[place];
            }
            row[HITS] = question.hits, row[MASS] = question.mass;
            row[STANDING] = standing.mass, row[WHOLE] = all.mass;
            row[INDEPENDENT] = __double_as_longlong(independent);
            row[PAYOUT] = __double_as_longlong(payout);
            row[STATUS] = size > 1 && question.matter != (1u << size) - 1 ? REDUNDANT : PRICED;
        }
        __syncthreads();
        if (threadIdx.x < MEMBERS) {
            plan.reply[ROW + number * MEMBERS + threadIdx.x] = row[threadIdx.x];
        }
    }
    await_previous_kernel();
    if (blockIdx.x == 0 && warp_id() == 1) report_scenarios(plan, plan.scenarios, plan.reply);
}
