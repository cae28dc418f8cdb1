// Score every slot from its counts. The last block to finish then selects the best.
//
//   for slot in slots:
//       matters = each member, when it is left out, leaves a prefix with more hits than the slot
//       keys[slot] = key_of(score(counts[slot])) if counts[slot].mass and matters else 0
//
//   TALLIED  tally.cu has counted the slots. Otherwise a warp counts each, here.
//
// A thread scores a slot. Slots are dealt to the blocks in short chunks, so that the best are
// spread over the blocks, which lets select.cuh find a high floor among the blocks' best keys.

#include "price/count.cuh"
#include "price/select.cuh"

constexpr u32 MOST_COUNTED = 64;  // slots in a block, without tally.cu

// The slot of one of a block's keys.
struct Dealt {
    u32 slot, members;
    uint4 subsets;  // the prefixes that it leaves without each member
    bool is_slot;
};

__device__ __forceinline__ Dealt deal(const Plan& plan, u32 own) {
    const u32 chunk = own / plan.fold_chunk * gridDim.x + blockIdx.x;
    const u32 slot = chunk * plan.fold_chunk + own % plan.fold_chunk;
    if (own >= plan.fold_keys || slot >= plan.slots) return {slot, EXCLUDED, {}, false};
    return {slot, plan.members[slot], TALLIED ? ((const uint4*)plan.subsets)[slot] : uint4{}, true};
}

// Whether leaving out any member would add hits, in the scenarios in which the slot stands.
__device__ __forceinline__ bool all_matter(const Plan& plan, const Job& job, const Dealt& dealt,
                                           u32 hits) {
    const Standing standing = {job.scenarios, nullptr, job.missed_by(dealt.members), 0};
    const u32 size = size_of(dealt.members);
    uint4 wider = {};
#pragma unroll 2
    for (u32 choice = 0; size > 1 && choice < plan.choices; ++choice) {
        const u32* prefix_hits = plan.prefix_hits + (Job::first(plan) + choice) * plan.prefixes;
        const auto add = [&](u32& sum, u32 member, u32 prefix) {
            sum += member < size && standing.stands_in(choice) ? prefix_hits[prefix] : 0;
        };
        add(wider.x, 0, dealt.subsets.x), add(wider.y, 1, dealt.subsets.y);
        add(wider.z, 2, dealt.subsets.z), add(wider.w, 3, dealt.subsets.w);
    }
    return wider.x != hits && wider.y != hits && wider.z != hits && wider.w != hits;
}

// A slot's mass, or 0 if it is not to be ranked. A count that several blocks added up moves to
// `counts`, which leaves 0 for the next scan.
__device__ __forceinline__ u64 tallied_mass(const Plan& plan, const Job& job, const Dealt& dealt) {
    if (!dealt.is_slot) return 0;
    const bool is_added = plan.tally_groups * plan.tally_slices > 1;
    const u64 place = (u64)blockIdx.y * plan.slots + dealt.slot;
    const Count count = (is_added ? plan.tallies : plan.counts)[place];
    const bool is_ranked = dealt.members != EXCLUDED && all_matter(plan, job, dealt, count.hits);
    if (is_added) plan.counts[place] = count, plan.tallies[place] = {0, 0};
    return is_ranked ? count.mass : 0;
}

// The same without tally.cu. Called by the whole block, whose first threads have all its slots.
__device__ __forceinline__ u64 counted_mass(const Plan& plan, const Job& job, const Dealt* dealt) {
    __shared__ u64 masses[MOST_COUNTED];
    ROLLED for (u32 own = warp_id(); own < plan.fold_keys; own += blockDim.x / 32) {
        const u32 members = dealt[own].members;
        const Count count = members == EXCLUDED ? Count{} : count_slot(plan, job, members);
        if (lane_id()) continue;
        masses[own] = count.mass;
        if (count.mass) plan.counts[(u64)blockIdx.y * plan.slots + dealt[own].slot] = count;
    }
    __syncthreads();
    return threadIdx.x < plan.fold_keys ? masses[threadIdx.x] : 0;
}

__device__ __forceinline__ u64 score_slot(const Plan& plan, const Job& job, u32 slot, u32 members,
                                          u64 mass, f64 refund) {
    const Standing standing = job.standing(plan, members);
    const f64 chance = standing.chance(mass) + refund;
    const f64 one_path = job.header.one_path ? job.header.one_path : plan.one_path;
    const f64 error = sqrt(fmax(chance * (1 - chance), one_path) * one_path);
    const f64 sure = chance - job.header.caution * error;
    f64 figure = sure > 0 ? sure : chance;
    if (job.header.by == BY_EDGE) figure *= job.payout(plan, members);
    if (job.header.by == BY_LIFT) figure /= job.independent(plan, standing, members);
    return figure ? key_of(figure, sure > 0, slot) : 0;
}

// Called by the whole block, whose first `batch` threads have a slot each. A team of lanes takes one.
__device__ __forceinline__ f64 refund_in_teams(const Plan& plan, const Job& job, u32 members,
                                               u32 batch) {
    __shared__ u32 wanted[REFUND_THREADS];
    __shared__ f64 refunds[REFUND_THREADS];
    wanted[threadIdx.x] = members;
    __syncthreads();
    ROLLED for (u32 place = threadIdx.x / TEAM; place < batch; place += blockDim.x / TEAM) {
        const f64 refund = refund_of(plan, job, wanted[place], TEAM);
        if (lane_id() % TEAM == 0) refunds[place] = refund;
    }
    __syncthreads();
    return refunds[threadIdx.x];
}

// Publish this block's summary, and tell whether it is the job's last to do so. The whole block
// calls this. The count of finished blocks wraps to 0 with the last, ready for the next scan.
__device__ __forceinline__ bool is_last_to_finish(const Plan& plan, const u64& best,
                                                  const u32& ranked) {
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
        plan.bests[2 * block] = best, plan.bests[2 * block + 1] = ranked;
        u32* const finished = plan.finished + blockIdx.y;
#ifdef __CUDA_ARCH__
        u32 before;
        asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "l"(__cvta_generic_to_global(finished)), "r"(gridDim.x - 1)
                     : "memory");
#else
        const u32 before = atomicInc(finished, gridDim.x - 1);
#endif
        is_last = before == gridDim.x - 1;
    }
    return __syncthreads_or(is_last);
}

template <bool REFUNDS>
__device__ __forceinline__ void fold_slots(const Plan& plan) {
    __shared__ Job job;
    __shared__ Dealt all_dealt[MOST_COUNTED];
    __shared__ u64 best;
    __shared__ u32 ranked;
    const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
    if (threadIdx.x == 0) best = 0, ranked = 0;
    Dealt dealt = deal(plan, threadIdx.x);
    if (!TALLIED && threadIdx.x < MOST_COUNTED) all_dealt[threadIdx.x] = dealt;
    job.load(plan);
    if (!TALLIED) await_previous_kernel();  // which is the one that counts the singles
    job.price_singles(plan);
    if (TALLIED) __syncthreads(), await_previous_kernel();

    ROLLED for (u32 base = 0; base < plan.fold_keys; base += blockDim.x) {
        const u32 own = base + threadIdx.x, batch = min(plan.fold_keys - base, blockDim.x);
        const u32 slot = dealt.slot, members = dealt.members;
        const u64 mass =
            TALLIED ? tallied_mass(plan, job, dealt) : counted_mass(plan, job, all_dealt);
        if (TALLIED) dealt = deal(plan, own + blockDim.x);
        const bool has_refunds = REFUNDS && job.header.by == BY_EDGE;
        const f64 refund =
            has_refunds ? refund_in_teams(plan, job, mass ? members : EXCLUDED, batch) : 0;
        if (32 * warp_id() >= batch) continue;
        const u64 key = mass ? score_slot(plan, job, slot, members, mass, refund) : 0;
        if (threadIdx.x < batch) plan.keys[(block << plan.fold_key_bits) + own] = key;
        const u32 high = __reduce_max_sync(ALL_LANES, (u32)(key >> 32));
        const u32 low = __reduce_max_sync(ALL_LANES, key >> 32 == high ? (u32)key : 0u);
        const u32 scored = __popc(__ballot_sync(ALL_LANES, key != 0));
        if (lane_id() == 0) atomicMax(&best, (u64)high << 32 | low), atomicAdd(&ranked, scored);
    }
    if (!is_last_to_finish(plan, best, ranked)) return;
    select_slots<REFUNDS>(plan, job);
    // Where several blocks of tally.cu add to the prefixes' hits, the next scan needs them at 0.
    const u32 added = plan.tally_slices > 1 ? plan.choices * plan.prefixes : 0;
    ROLLED for (u32 place = threadIdx.x; place < added; place += blockDim.x) {
        plan.prefix_hits[Job::first(plan) * plan.prefixes + place] = 0;
    }
}

extern "C" __global__ void __launch_bounds__(1024, 1) fold(const __grid_constant__ Plan plan) {
    fold_slots<false>(plan);
}

// A kernel of its own, so that a board whose priced lines cannot land pays nothing for refunds.
extern "C" __global__ void __launch_bounds__(REFUND_THREADS)
    fold_with_refunds(const __grid_constant__ Plan plan) {
    fold_slots<true>(plan);
}
