// Score every slot from its counts. The last block to finish then selects the best.
//
//   for slot in slots:
//       matters = each member, when it is left out, leaves a prefix with more hits than the slot
//       keys[slot] = key_of(score(counts[slot])) if counts[slot].mass and matters else 0
//
// A thread scores a slot. Slots are dealt to the blocks in short chunks, so that the best are
// spread over the blocks, which lets select.cuh find a high floor among the blocks' best keys.

#include "price/select.cuh"

// The numbers of the prefixes that a slot leaves without each of its members.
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

// A count that several blocks added up moves to `counts`, which leaves 0 for the next scan.
__device__ __forceinline__ Count take_count(const Plan& plan, u64 slot) {
    if (plan.tally_groups * plan.tally_slices == 1) return plan.counts[slot];
    const Count count = plan.counts[slot] = plan.tallies[slot];
    plan.tallies[slot] = {0, 0};
    return count;
}

__device__ __forceinline__ bool all_matter(const Plan& plan, const Job& job, u32 members,
                                           const Subsets& subsets, u32 hits) {
    const Standing standing = {job.scenarios, nullptr, job.missed_by(members), 0};
    const u32 size = size_of(members);
    u32 wider[4] = {};
    ROLLED for (u32 choice = 0; size > 1 && choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        const u32* prefix_hits = plan.prefix_hits + (Job::first(plan) + choice) * plan.prefixes;
#pragma unroll
        for (u32 gone = 0; gone < 4; ++gone) {
            if (gone < size) wider[gone] += prefix_hits[subsets.without[gone]];
        }
    }
    return size == 1 || (wider[0] != hits && wider[1] != hits && wider[2] != hits && wider[3] != hits);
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
        __threadfence();
        is_last = atomicInc(&plan.finished[blockIdx.y], gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last);
}

template <bool REFUNDS>
__device__ __forceinline__ void fold_slots(const Plan& plan) {
    __shared__ Job job;
    __shared__ u64 best;
    __shared__ u32 ranked;
    const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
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
            const Count count = take_count(plan, (u64)blockIdx.y * plan.slots + slot);
            if (members != EXCLUDED && all_matter(plan, job, members, subsets, count.hits)) {
                mass = count.mass;
            }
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
