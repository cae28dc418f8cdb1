// The rules of a path, written once for all three simulation kernels, which differ only in who
// does what when. All of it is integer arithmetic on words that depend only on the path and the
// draw, so no schedule can change a result.
//
// The host defines what a board uses, and the rest compiles away:
//   HORIZON, ENDS    there is a horizon; some move has `next: null`
//   THINS, RETIRES   a draw can be rejected; some move retires its input
//   ROWS, CLOCKED    how many regime rows there are; some row has clock bounds
//   CREDITS, WIDE    the most rows that a move credits; some counter can reach MAX from 0
//   QUICK            the guide's format (see tables.cu)
//   FINALS           store every measure instead of testing the conditions
//
// A path's running totals are a column of words, `stride` apart so that lanes never share a bank:
// the level, the clock, its counters packed several to a word, then `keep` for each input.

#include "philox.cuh"
#include "plan.cuh"

constexpr u32 LEVEL_ROW = 0, CLOCK_ROW = 1;

// A move is a uint4. After the board's moves comes one per phase that stands for an empty table:
// it changes nothing and is STUCK.
//   x  link       shift << 16 | next phase
//   y  info       credited row << 21 | own number (low 11 bits) << 10 | flags | by
//   z  time
//   w  what to add to the credited row
constexpr u32 BY = 127, STOP = 1 << 7, STUCK = 1 << 8, RETIRE = 1 << 9;

__device__ __forceinline__ i32 shift_of(u32 link) { return (i32)link >> 16; }
__device__ __forceinline__ u32 next_of(u32 link) { return link & 0xffff; }
__device__ __forceinline__ u32 number_of(u32 info) { return info >> 10 & 2047; }
__device__ __forceinline__ u32 coin_of(u32 word) { return word * 0x9E3779B9u >> 16; }

// Every draw is a move, and every path makes `steps` of them.
__device__ __forceinline__ bool is_even() { return !HORIZON && !ENDS && !THINS; }
__device__ __forceinline__ u32 most_draws(const Plan& plan) { return 16 * plan.steps + 256; }

struct Column {
    u32* words;
    u32 stride;
    __device__ __forceinline__ u32& operator[](u32 row) const { return words[row * stride]; }
};

// A scenario's read-only data, in shared memory or in global memory.
struct Tables {
    const u8* book;
    const u8* image;
};

struct Walk {
    u32 phase, regime;
    u32 clock, horizon;
    i32 level;
    u32 left;  // steps
    u32 last;  // the info of the last move made
    bool live;
};

// Begin a copy to shared memory with the whole block, and return the end of the copy.
__device__ __forceinline__ u8* stage(u8* target, const u8* source, u32 bytes) {
    ROLLED for (u32 at = 16 * threadIdx.x; at < bytes; at += 16 * blockDim.x) {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                     ::"r"((u32)__cvta_generic_to_shared(target + at)), "l"(source + at) : "memory");
#else
        *(uint4*)(target + at) = *(const uint4*)(source + at);
#endif
    }
    return target + bytes;
}

__device__ __forceinline__ void await_tables() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// Every simulation starts here, and then calls `await_tables`. It takes the shared memory that it
// uses from `spare`.
__device__ __forceinline__ Tables load_tables(const Plan& plan, bool in_shared, u8*& spare) {
    const u8* image = plan.images + (u64)blockIdx.y * plan.image_bytes;
    Tables tables = {plan.book, image};
    if (in_shared) tables.book = spare, spare = stage(spare, plan.book, plan.book_bytes);
    await_previous_kernel();
    if (in_shared) tables.image = spare, spare = stage(spare, image, plan.image_bytes);
    return tables;
}

// The move, or for a merged guide the interval, that `word` falls in.
__device__ __forceinline__ u32 pick(const Plan& plan, const Tables& tables, u32 regime, u32 phase,
                                    u32 word) {
    const u32 bucket = __funnelshift_l(word, regime * plan.phases + phase, plan.guide_bits);
    u32 number = ((const u32*)tables.image)[bucket];
    if (QUICK) {
        const u32 sum = number + word;
        number = sum >> (32 - plan.guide_bits);
        if ((i32)sum >= 0) return number;
        number -= 1u << (plan.guide_bits - 1);
    }
    const u32* limits =
        (const u32*)(tables.image + plan.limits_at) + regime * (plan.moves + plan.phases);
    while (word > limits[number]) ++number;  // a table's last limit stops every word
    return number;
}

// Everything that is decided between two draws, but for the bound on draws. With ENDLESS, the
// caller knows that the path goes on.
template <bool ENDLESS = false>
__device__ __forceinline__ void settle(const Plan& plan, Walk& walk) {
    if (HORIZON && walk.clock >= walk.horizon && walk.level == 0 && plan.overtime) {
        walk.horizon = walk.clock + plan.overtime;
    }
    if (!ENDLESS) {
        walk.live = walk.live && walk.left > 0 && (is_even() || !(walk.last & STOP)) &&
                    (!HORIZON || walk.clock < walk.horizon);
    }
    walk.regime = 0;
#pragma unroll
    for (int number = ROWS - 1; number >= 0; --number) {
        const RegimeRow& row = plan.regime_rows[number];
        const bool holds = (u32)walk.level - row.level_low <= row.level_span &&
                           (!CLOCKED || walk.clock - row.clock_low <= row.clock_span);
        if (holds) walk.regime = row.regime;
    }
}

__device__ __forceinline__ Walk begin_walk(const Plan& plan, const Header& header, bool live) {
    Walk walk = {header.phase, 0, header.clock, header.horizon, header.level, plan.steps, 0, live};
    settle(plan, walk);
    return walk;
}

// Set `keep` for four inputs. The row after the last input's serves moves without a `by`.
__device__ __forceinline__ void set_keeps(const Plan& plan, Column column, u32 path, u32 four) {
    const uint4 words = philox(plan.round_keys, path, four, SPREAD_STREAM);
#pragma unroll
    for (u32 place = 0; place < 4; ++place) {
        const u32 input = 4 * four + place;
        if (input > plan.inputs) break;
        const u32 spread = input < plan.inputs ? __ldg(plan.spreads + input) : 0;
        const u32 low = (u64)(M - spread) * 65535 / (M + spread);
        column[plan.tally_rows + input] = low + __umulhi(word_of(words, place), 65536 - low);
    }
}

__device__ __forceinline__ bool is_kept(const Plan& plan, Column column, u32 info, u32 coin) {
    return !THINS || (i32)coin <= (i32)column[plan.tally_rows + (info & BY)];
}

// One draw. Returns whether its move was made; the caller then retires and credits.
template <bool ENDLESS = false>
__device__ __forceinline__ bool take_draw(const Plan& plan, Walk& walk, u32 link, u32 info,
                                          u32 time, bool kept) {
    bool made = ENDLESS || (walk.live && kept);
    if (HORIZON && made && walk.clock + time > walk.horizon) {
        walk.clock = min(walk.horizon, MAX);
        made = false;
    }
    if (made) {
        walk.clock = min(walk.clock + time, MAX);
        walk.level += shift_of(link);
        walk.phase = next_of(link);
        walk.left -= 1;
        walk.last = info;
    }
    settle<ENDLESS>(plan, walk);
    return made;
}

__device__ __forceinline__ void retire(const Plan& plan, Column column, u32 info) {
    if (RETIRES && (info & RETIRE)) column[plan.tally_rows + (info & BY)] = (u32)-1;
}

// Atomic, so that nothing waits for the old total and lanes may share a column. Capping after each
// addition gives min(total, MAX) in any order.
__device__ __forceinline__ void add_to(Column column, u32 row, u32 amount) {
    atomicAdd(&column[row], amount);
    if (WIDE) atomicMin(&column[row], MAX);
}

__device__ __forceinline__ void credit(const Plan& plan, const Tables& tables, Column column,
                                       u32 number, u32 info, u32 amount) {
    if (CREDITS > 0) add_to(column, info >> 21, amount);
#pragma unroll
    for (int further = 0; further < CREDITS - 1; ++further) {
        const uint2* credits = (const uint2*)(tables.book + plan.credits_at);
        const uint2 more = credits[number * (CREDITS - 1) + further];
        if (more.y) add_to(column, more.x, more.y);
    }
}

// Why a path ended follows from where it stands.
__device__ __forceinline__ bool was_cut_short(const Walk& walk) {
    if (walk.last & STOP) return walk.last & STUCK;
    if (HORIZON && walk.clock >= walk.horizon) return false;
    return walk.left > 0 || HORIZON || ENDS;
}

__device__ __forceinline__ void store_ending(Column column, const Walk& walk) {
    column[LEVEL_ROW] = walk.level;
    column[CLOCK_ROW] = walk.clock;
}
