// A slot's conditions as one word: a byte each, rising, with the last repeated to fill it.

#include "common/basics.cuh"

constexpr u32 EXCLUDED = 0x000000ff;  // its bytes fall, so no combination has it

__device__ __forceinline__ u32 member_at(u32 members, u32 place) {
    return members >> 8 * place & 255;
}

__device__ __forceinline__ u32 size_of(u32 members) {
    const u32 steps = (members ^ members >> 8) & 0xffffff;
    return steps >> 16 ? 4 : steps >> 8 ? 3 : steps ? 2 : 1;
}
