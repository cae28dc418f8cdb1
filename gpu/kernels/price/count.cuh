// Count one slot with one warp. Where slots and paths are few, this takes less time than it would
// take to run tally.cu as a kernel of its own.

#include "price/candidate.cuh"

// Add the hits of 32 paths. Set a member's bit in `matter` if it alone fails on some path.
__device__ __forceinline__ void count_word(u32 a, u32 b, u32 c, u32 d, u32& hits, u32& matter) {
    hits += __popc(a & b & c & d);
    matter |= (~a & b & c & d ? 1 : 0) | (a & ~b & c & d ? 2 : 0) | (a & b & ~c & d ? 4 : 0) |
              (a & b & c & ~d ? 8 : 0);
}

// Called by a whole warp. The mass is 0 if leaving out some member would add no hits.
__device__ __forceinline__ Count count_slot(const Plan& plan, const Job& job, u32 members) {
    const Standing standing = {job.scenarios, nullptr, job.missed_by(members), 0};
    const u32 size = size_of(members), quads = plan.plane_quads;
    const uint4 ones = make_uint4(ALL_LANES, ALL_LANES, ALL_LANES, ALL_LANES);
    Count count = {0, 0};
    u32 matter = 0;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        const u64 first = (Job::first(plan) + choice) * plan.tests * quads;
        u32 hits = 0;
#pragma unroll 3
        for (u32 quad = lane_id(); quad < quads; quad += 32) {
            const auto plane = [&](u32 place) {
                const u64 at = first + member_at(members, place) * quads + quad;
                return place < size ? ((const uint4*)plan.planes)[at] : ones;
            };
            const uint4 a = plane(0), b = plane(1), c = plane(2), d = plane(3);
            count_word(a.x, b.x, c.x, d.x, hits, matter);
            count_word(a.y, b.y, c.y, d.y, hits, matter);
            count_word(a.z, b.z, c.z, d.z, hits, matter);
            count_word(a.w, b.w, c.w, d.w, hits, matter);
        }
        hits = __reduce_add_sync(ALL_LANES, hits);
        count.hits += hits, count.mass += hits * job.scenarios[choice].weight;
    }
    if (size > 1 && __popc(__reduce_or_sync(ALL_LANES, matter)) < size) count.mass = 0;
    return count;
}
