// Decode one family's slot numbers into conditions. No event changes them, so this runs at load.

#include "price/members.cuh"

struct Family {
    u32 size;
    u32 count;  // of conditions in the family
    u32 slots;
    u32 conditions;  // on the board
    const u8* clash;
    u32* members;
    u8 pool[256];
};

extern "C" __global__ void decode_slots(const __grid_constant__ Family family) {
    const u32 slot = blockIdx.x * blockDim.x + threadIdx.x;
    if (slot >= family.slots) return;
    u32 members = 0, condition = 0;
    bool clashes = false;
    for (u32 place = 0, next = 0, rest = slot; place < 4; ++place) {
        if (place < family.size) {
            // Skip the subsets that have an earlier condition in this place.
            for (u32 skipped;
                 rest >= (skipped = choose(family.count - 1 - next, family.size - 1 - place));) {
                rest -= skipped, ++next;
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
}
