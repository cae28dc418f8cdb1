// Philox4x32-10. A word depends only on its path, number and stream, so any thread can make it.

#include "common/basics.cuh"

constexpr u32 DRAW_STREAM = 0;
constexpr u32 SPREAD_STREAM = 1;

// `round_keys` holds both halves of the key for each of the ten rounds.
__device__ __forceinline__ uint4 philox(const u32* round_keys, u32 a, u32 b, u32 c, u32 d = 0) {
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const u64 p = (u64)0xD2511F53u * a;
        const u64 q = (u64)0xCD9E8D57u * c;
        a = (u32)(q >> 32) ^ b ^ round_keys[2 * round];
        b = (u32)q;
        c = (u32)(p >> 32) ^ d ^ round_keys[2 * round + 1];
        d = (u32)p;
    }
    return make_uint4(a, b, c, d);
}

__device__ __forceinline__ u32 word_of(uint4 words, u32 place) {
    return place == 0 ? words.x : place == 1 ? words.y : place == 2 ? words.z : words.w;
}
