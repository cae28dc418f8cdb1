// Decode one family's slot numbers into conditions. No event changes them, so this runs at load.
//
// It also numbers the prefixes that a slot leaves without each of its members. As in tiles.py, the
// numbers come from the prefixes' places in the pool, by the combinatorial number system.

#include "price/members.cuh"

struct Family {
    u32 size;
    u32 count;  // of conditions in the family
    u32 slots;
    u32 conditions;  // on the board
    u32 first_prefix;
    const u8* clash;
    u32* members;
    u32* subsets;
    u8 pool[256];
};

// n choose k, for k up to 3.
__device__ inline u32 choose(u32 n, u32 k) {
    return k == 0 ? 1 : k == 1 ? n : k == 2 ? n * (n - 1) / 2 : n * (n - 1) * (n - 2) / 6;
}

extern "C" __global__ void decode_slots(const __grid_constant__ Family family) {
    const u32 slot = blockIdx.x * blockDim.x + threadIdx.x;
    if (slot >= family.slots) return;
    u32 members = 0, condition = 0;
    u32 subsets[4] = {};
    bool clashes = false;
    for (u32 place = 0, next = 0, rest = slot; place < 4; ++place) {
        if (place < family.size) {
            // Skip the subsets that have an earlier condition in this place.
            for (u32 skipped;
                 rest >= (skipped = choose(family.count - 1 - next, family.size - 1 - place));) {
                rest -= skipped, ++next;
            }
#pragma unroll
            for (u32 gone = 0; gone < 4; ++gone) {
                if (gone != place) subsets[gone] += choose(next, place + (place < gone));
            }
            condition = family.pool[next++];
            for (u32 earlier = 0; earlier < place; ++earlier) {
                clashes |=
                    family.clash[member_at(members, earlier) * family.conditions + condition];
            }
        }
        members |= condition << 8 * place;
    }
    family.members[slot] = clashes ? EXCLUDED : members;
    for (u32 gone = 0; gone < 4; ++gone) {
        family.subsets[4 * slot + gone] = gone < family.size ? family.first_prefix + subsets[gone] : 0;
    }
}
