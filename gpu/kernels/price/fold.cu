// Score every slot from its counts. The last block to finish then selects the best.
//
//   for slot in slots:
//       matters = each member, when it is left out, leaves a prefix with more hits than the slot
//       keys[slot] = key_of(score(counts[slot])) if counts[slot].mass and matters else 0
//
// A thread scores a slot. Slots are dealt to the blocks in short chunks, so that the best are
// spread over the blocks, which lets select.cuh find a high floor among the blocks' best keys.

#include "price/select.cuh"

// Something of each prefix that a slot leaves without one of its members.
struct Subsets {
    u32 without[4];
};

// A family's prefixes are numbered in the combinatorial number system, by their places in its pool.
__device__ __forceinline__ Subsets subsets_of(const Plan& plan, u32 slot, u32 members) {
    const FamilyIndex* family = plan.families;
    while (slot >= family->end_slot) ++family;
    const u32 size = size_of(members), first = family->first_prefix;
    Subsets subsets = {{first, first, first, first}};
#pragma unroll
    for (u32 member = 0; member < 4; ++member) {
        const u32 place = family->places[member_at(members, member)];
#pragma unroll
        for (u32 gone = 0; gone < 4; ++gone) {
            if (gone == member || member >= size) continue;
            subsets.without[gone] += choose(place, member + (member < gone));
        }
    }
    return subsets;
}

// The hits of each of those prefixes, in the scenarios in which the slot stands.
__device__ __forceinline__ Subsets hits_without(const Plan& plan, const Job& job, u32 members,
                                                const Subsets& subsets) {
    const Standing standing = {job.scenarios, nullptr, job.missed_by(members), 0};
    const u32 size = size_of(members);
    Subsets hits = {};
#pragma unroll 4
    for (u32 choice = 0; choice < plan.choices; ++choice) {
        const u32* prefix_hits = plan.prefix_hits + (Job::first(plan) + choice) * plan.prefixes;
        const bool counts = size > 1 && standing.stands_in(choice);
#pragma unroll
        for (u32 gone = 0; gone < 4; ++gone) {
            hits.without[gone] += counts && gone < size ? prefix_hits[subsets.without[gone]] : 0;
        }
    }
    return hits;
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

// Called by the whole block. The job's count wraps to 0 with its last block, ready for next time.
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
    __shared__ u64 best;
    __shared__ u32 ranked;
    const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
    const bool is_added = plan.tally_groups * plan.tally_slices > 1;  // up, by several blocks
    if (threadIdx.x == 0) best = 0, ranked = 0;
    job.load(plan);
    job.price_singles(plan);

    ROLLED for (u32 base = 0; base < plan.fold_keys; base += blockDim.x) {
        const u32 own = base + threadIdx.x, batch = min(plan.fold_keys - base, blockDim.x);
        const u32 chunk = own / plan.fold_chunk * gridDim.x + blockIdx.x;
        const u32 slot = chunk * plan.fold_chunk + own % plan.fold_chunk;
        const bool is_slot = own < plan.fold_keys && slot < plan.slots;
        const u32 members = is_slot ? plan.members[slot] : EXCLUDED;
        const Subsets subsets = members != EXCLUDED ? subsets_of(plan, slot, members) : Subsets{};
        if (base == 0) __syncthreads(), await_previous_kernel();

        u64 mass = 0;
        if (is_slot) {
            const u64 place = (u64)blockIdx.y * plan.slots + slot;
            const Count count = (is_added ? plan.tallies : plan.counts)[place];
            if (members != EXCLUDED) {
                const Subsets wider = hits_without(plan, job, members, subsets);
                mass = count.mass;
                for (const u32 hits : wider.without) mass = hits == count.hits ? 0 : mass;
            }
            if (is_added) plan.counts[place] = count, plan.tallies[place] = {0, 0};
        }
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
    const u32 added = plan.tally_slices > 1 ? plan.choices * plan.prefixes : 0;
    ROLLED for (u32 place = threadIdx.x; place < added; place += blockDim.x) {
        plan.prefix_hits[Job::first(plan) * plan.prefixes + place] = 0;
    }
}

extern "C" __global__ void __launch_bounds__(1024) fold(const __grid_constant__ Plan plan) {
    fold_slots<false>(plan);
}

// A kernel of its own, so that a board whose priced lines cannot land pays nothing for refunds.
extern "C" __global__ void __launch_bounds__(REFUND_THREADS)
    fold_with_refunds(const __grid_constant__ Plan plan) {
    fold_slots<true>(plan);
}
