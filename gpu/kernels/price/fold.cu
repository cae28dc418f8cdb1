// Fold the bit planes into every slot's hits, and score it.
//
//   for slot in slots:                      # members [slots][up to 4], the slot's conditions
//       for s in scenarios:                 # planes [scenarios][conditions][paths], a bit each
//           if s puts out nothing that the members need:
//               mass += weight[s] * popcount(AND of planes[s][c] for c in members[slot])
//       keys[slot] = key_of(score(mass), slot) if mass and every member matters else 0
//
// A team of TEAM lanes counts one slot; then a thread per slot does the divisions. Slots are dealt
// to the blocks in short chunks: neighbours share planes, yet the best are spread over the blocks,
// which lets select.cu find a high floor among the blocks' best keys.

#include "price/refund.cuh"

constexpr u32 MOST_THREADS = 1024;
constexpr u32 LOOKS = 2;  // quads that a lane tests between two votes

__device__ __forceinline__ u32 team_or(u32 value) {
    const u32 team = lane_id() / TEAM;  // there are at most eight, with four bits each
    return __reduce_or_sync(ALL_LANES, value << 4 * team) >> 4 * team & 15;
}

// 128 paths of a slot's four planes.
struct Quads {
    uint4 p, q, r, s;

    __device__ __forceinline__ u32 hits() const {
        return __popc(p.x & q.x & r.x & s.x) + __popc(p.y & q.y & r.y & s.y) +
               __popc(p.z & q.z & r.z & s.z) + __popc(p.w & q.w & r.w & s.w);
    }

    __device__ __forceinline__ static u32 fails_alone(uint4 no, uint4 x, uint4 y, uint4 z) {
        return ((~no.x & x.x & y.x & z.x) | (~no.y & x.y & y.y & z.y) | (~no.z & x.z & y.z & z.z) |
                (~no.w & x.w & y.w & z.w)) != 0;
    }

    // A bit for each condition that is the only one to fail on some path: leaving it out would
    // change the hits.
    __device__ __forceinline__ u32 that_matter() const {
        return fails_alone(p, q, r, s) | fails_alone(q, p, r, s) << 1 |
               fails_alone(r, s, p, q) << 2 | fails_alone(s, r, p, q) << 3;
    }
};

struct Planes {
    const uint4 *a, *b, *c, *d;
    u32 size;

    __device__ __forceinline__ Quads operator[](u32 quad) const {
        const uint4 ones = make_uint4(ALL_LANES, ALL_LANES, ALL_LANES, ALL_LANES);
        return {a[quad], b[quad], size > 2 ? c[quad] : ones, size > 3 ? d[quad] : ones};
    }
};

// Called by a whole warp, a team per slot. Most slots show at once that all their conditions
// matter, and the rest of their planes is only counted.
__device__ __forceinline__ u32 count_hits(const Planes& planes, u32 quads, bool stands,
                                          u32& unproven) {
    const u32 place = lane_id() % TEAM, end = stands ? quads : 0;
    u32 hits = 0, base = 0;
    ROLLED for (; base < quads && __any_sync(ALL_LANES, stands && unproven); base += LOOKS * TEAM) {
        u32 matter = 0;
#pragma unroll
        for (u32 look = 0; look < LOOKS; ++look) {
            const u32 quad = base + look * TEAM + place;
            const Quads bits = planes[min(quad, quads - 1)];
            if (quad < end) hits += bits.hits(), matter |= bits.that_matter();
        }
        unproven &= ~team_or(matter);
    }
#pragma unroll 3
    for (u32 quad = base + place; quad < end; quad += TEAM) hits += planes[quad].hits();
    return team_sum(hits, TEAM);
}

__device__ __forceinline__ Count count_slot(const Plan& plan, const Job& job, u32 members) {
    const bool wanted = members != EXCLUDED;
    if (!wanted) members = 0;
    const Standing standing = {job.scenarios, nullptr, job.missed_by(members), 0};
    const u32 size = size_of(members), quads = plan.plane_quads;
    u32 unproven = size > 1 ? (1u << size) - 1 : 0;
    Count count = {0, 0};
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        const u64 scenario = Job::first(plan) + choice;
        const uint4* first = (const uint4*)plan.planes + scenario * plan.tests * quads;
        const auto plane = [&](u32 member) { return first + member_at(members, member) * quads; };
        const Planes planes = {plane(0), plane(1), plane(2), plane(3), size};
        const u32 hits = count_hits(planes, quads, wanted && standing.stands_in(choice), unproven);
        count.hits += hits;
        count.mass += (u64)hits * job.scenarios[choice].weight;
    }
    if (unproven) count.mass = 0;
    return count;
}

__device__ __forceinline__ u64 score_slot(const Plan& plan, const Job& job, u32 slot, u32 members,
                                          Count count, f64 refund) {
    ((ulonglong2*)plan.counts)[(u64)blockIdx.y * plan.slots + slot] =
        make_ulonglong2(count.mass, count.hits);
    const Standing standing = job.standing(plan, members);
    const f64 chance = standing.chance(count.mass) + refund;
    const f64 one_path = job.header.one_path ? job.header.one_path : plan.one_path;
    const f64 error = sqrt(fmax(chance * (1 - chance), one_path) * one_path);
    const f64 sure = chance - job.header.caution * error;
    f64 figure = sure > 0 ? sure : chance;
    if (job.header.by == BY_EDGE) figure *= job.payout(plan, members);
    if (job.header.by == BY_LIFT) figure /= job.independent(plan, standing, members);
    return figure ? key_of(figure, sure > 0, slot) : 0;
}

template <bool REFUNDS>
__device__ __forceinline__ void fold_slots(const Plan& plan) {
    __shared__ Job job;
    __shared__ u32 members[MOST_THREADS], ranked;
    __shared__ Count counts[MOST_THREADS];
    __shared__ f64 refunds[REFUNDS ? REFUND_THREADS : 1];
    __shared__ u64 best;
    const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
    if (threadIdx.x == 0) best = 0, ranked = 0;
    job.load(plan);

    ROLLED for (u32 base = 0; base < plan.fold_keys; base += blockDim.x) {
        const u32 own = base + threadIdx.x, batch = min(plan.fold_keys - base, blockDim.x);
        const u32 chunk = own / plan.fold_chunk * gridDim.x + blockIdx.x;
        const u32 slot = chunk * plan.fold_chunk + own % plan.fold_chunk;
        const bool is_slot = own < plan.fold_keys && slot < plan.slots;
        members[threadIdx.x] = is_slot ? plan.members[slot] : EXCLUDED;
        __syncthreads();

        if (base == 0) await_previous_kernel();
        if (base == 0) job.price_singles(plan);
        ROLLED for (u32 place = threadIdx.x / TEAM; place < batch; place += blockDim.x / TEAM) {
            const Count count = count_slot(plan, job, members[place]);
            if (lane_id() % TEAM == 0) counts[place] = count;
            if (!REFUNDS) continue;
            const bool is_needed = count.mass && job.header.by == BY_EDGE;
            const f64 refund = refund_of(plan, job, is_needed ? members[place] : EXCLUDED, TEAM);
            if (lane_id() % TEAM == 0) refunds[place] = refund;
        }
        __syncthreads();

        if (32 * warp_id() >= batch) continue;
        u64 key = 0;
        if (threadIdx.x < batch) {
            const Count count = counts[threadIdx.x];
            const f64 refund = REFUNDS ? refunds[threadIdx.x] : 0;
            if (count.mass) key = score_slot(plan, job, slot, members[threadIdx.x], count, refund);
            plan.keys[(block << plan.fold_key_bits) + own] = key;
        }
        const u32 high = __reduce_max_sync(ALL_LANES, (u32)(key >> 32));
        const u32 low = __reduce_max_sync(ALL_LANES, key >> 32 == high ? (u32)key : 0u);
        const u32 scored = __popc(__ballot_sync(ALL_LANES, key != 0));
        if (lane_id() == 0) atomicMax(&best, (u64)high << 32 | low), atomicAdd(&ranked, scored);
    }
    __syncthreads();
    if (threadIdx.x == 0) plan.bests[2 * block] = best, plan.bests[2 * block + 1] = ranked;
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) fold(const __grid_constant__ Plan plan) {
    fold_slots<false>(plan);
}

// A kernel of its own, so that a board whose priced lines cannot land pays nothing for refunds.
extern "C" __global__ void __launch_bounds__(REFUND_THREADS)
    fold_with_refunds(const __grid_constant__ Plan plan) {
    fold_slots<true>(plan);
}
