// The rules of a path, written once for all three simulation kernels, which differ only in who
// does what when. All of it is integer arithmetic on words that depend only on the path and the
// draw, so no schedule can change a result.
//
// The host defines what a board uses, and the rest compiles away (but see general.cu):
//   HORIZON, ENDS    there is a horizon; some move has `next: null`
//   THINS, RETIRES   a draw can be rejected; some move retires its input
//   ROWS, CLOCKED    how many regime rows there are; some row has clock bounds
//   CREDITS, WIDE    the most rows that a move credits; some counter can reach MAX from 0
//   SUMS             1 if a condition has several terms, 2 if any has a factor; at 0, every bound
//                    fits in 32 bits
//   QUICK            the guide's format (see tables.cu)
//   FINALS           store every measure instead of testing the conditions
//
// A path's running totals are a column of words, `stride` bytes apart so that lanes never share a
// bank: the level, the clock, its counters packed several to a word, then `keep` for each input.

#include "common/philox.cuh"
#include "common/plan.cuh"

constexpr u32 LEVEL_ROW = 0, CLOCK_ROW = 1;

// A move is a uint4. After the board's moves come others that change nothing: one per phase that
// stands for an empty table and is STUCK, and last an idle one.
//   x  shift << 16 | next phase
//   y  credited row << 21 | flags | by
//   z  time
//   w  what to add to the credited row
constexpr u32 BY = 127, RETIRE = 1 << 7, STOP = 1 << 19, STUCK = 1 << 20;

// What a move does to a walk.
struct Step {
    i32 shift;
    u32 next, flags, time;
};

__device__ __forceinline__ i32 shift_of(u32 link) { return (i32)link >> 16; }
__device__ __forceinline__ u32 next_of(u32 link) { return link & 0xffff; }
__device__ __forceinline__ u32 coin_of(u32 word) { return word * 0x9E3779B9u >> 16; }
__device__ __forceinline__ u32 idle_move(const Plan& plan) { return plan.moves + plan.phases; }

__device__ __forceinline__ Step step_of(uint4 move) {
    return {shift_of(move.x), next_of(move.x), move.y, move.z};
}

// Every draw is a move; and besides, every path makes `steps` of them.
__device__ __forceinline__ bool is_steady(const Plan& plan) { return !HORIZON && !THINS; }
__device__ __forceinline__ bool is_even(const Plan& plan) { return is_steady(plan) && !ENDS; }
__device__ __forceinline__ u32 most_draws(const Plan& plan) { return 16 * plan.steps + 256; }

// A walk counts its level from the low end of the first regime row, which saves a step at each draw.
__device__ __forceinline__ u32 height_of(const Plan& plan, u32 level) {
    return ROWS ? level - plan.regime_rows[0].level_low : level;
}

struct Column {
    u8* bytes;
    u32 stride;
    __device__ __forceinline__ u32& operator[](u32 row) const {
        return *(u32*)(bytes + row * stride);
    }
    __device__ __forceinline__ Column beside(u32 place) const {
        return {bytes + 4 * place, stride};
    }
};

// A scenario's read-only data, in shared memory or in global memory.
struct Tables {
    const u8* packed;
    const u8* image;
};

struct Walk {
    u32 phase, regime;
    u32 clock, horizon, overtime;
    u32 height;  // see `height_of`
    u32 left;  // steps
    u32 flags;  // of all the moves made
    bool live;
    u32 regime_unit;  // `regime` is a multiple of this, to save its user a multiplication
};

// Begin to stage the tables, if they go `in_shared` memory, which is then taken from `spare`. The
// caller may have laid out the first `own_bytes` itself, and calls `await_staged` later.
__device__ __forceinline__ Tables load_tables(const Plan& plan, bool in_shared, u8*& spare,
                                              u32 own_bytes = 0) {
    const u8* image = plan.images + (u64)blockIdx.y * plan.image_bytes;
    Tables tables = {plan.packed, image};
    if (in_shared) {
        tables.packed = spare;
        spare = stage(spare + own_bytes, plan.packed + own_bytes, plan.packed_bytes - own_bytes);
    }
    await_previous_kernel();
    if (in_shared) tables.image = spare, spare = stage(spare, image, plan.image_bytes);
    return tables;
}

// The move, or for a merged guide the interval, that `word` falls in. Without CROWDED, the caller
// knows that no bucket needs a search.
template <bool CROWDED = true>
__device__ __forceinline__ u32 pick(const Plan& plan, const Tables& tables, u32 regime, u32 phase,
                                    u32 word) {
    const u32 bucket = __funnelshift_l(word, regime * plan.phases + phase, plan.guide_bits);
    u32 number = ((const u32*)tables.image)[bucket];
    if (QUICK) {
        const u32 sum = number + word;
        number = sum >> (32 - plan.guide_bits);
        if (!CROWDED || (i32)sum >= 0) return number;
        number -= 1u << (plan.guide_bits - 1);
    }
    const u32* limits =
        (const u32*)(tables.image + plan.limits_at) + regime * (plan.moves + plan.phases);
    while (word > limits[number]) ++number;  // a table's last limit stops every word
    return number;
}

// Called by the whole block: whether any bucket of the guides needs a search.
__device__ __forceinline__ bool has_crowded_bucket(const Plan& plan, const Tables& tables) {
    u32 sums = 0;
#pragma unroll 4
    for (u32 bucket = threadIdx.x; bucket < plan.tables << plan.guide_bits; bucket += blockDim.x) {
        sums |= ((const u32*)tables.image)[bucket] + (bucket << 32 - plan.guide_bits);
    }
    return __syncthreads_or((i32)sums < 0);
}

// Everything that is decided between two draws, but for the bound on draws. With ENDLESS, the
// caller knows that a live path goes on.
template <bool ENDLESS = false>
__device__ __forceinline__ void settle(const Plan& plan, Walk& walk) {
    const bool is_over = !ENDLESS && HORIZON && walk.clock >= walk.horizon;
    const bool is_extended = is_over & (walk.height == height_of(plan, 0)) & (walk.overtime > 0);
    walk.horizon = is_extended ? walk.clock + walk.overtime : walk.horizon;
    if (!ENDLESS) {
        const bool has_stopped = !is_even(plan) && (walk.flags & STOP);
        walk.live &= (walk.left > 0) & !has_stopped & (is_extended | !is_over);
    }
    walk.regime = 0;
#pragma unroll
    for (int number = (int)ROWS - 1; number >= 0; --number) {
        const RegimeRow& row = plan.regime_rows[number];
        const bool holds = walk.height - height_of(plan, row.level_low) <= row.level_span &&
                           (!CLOCKED || walk.clock - row.clock_low <= row.clock_span);
        if (holds) walk.regime = row.regime * walk.regime_unit;
    }
}

// The number of the launch's path 0. A deeper sample is made in runs, and keeps only values.
__device__ __forceinline__ u32 first_path(const Plan& plan) {
    return FINALS ? __ldg(plan.first_path) : 0;
}

__device__ __forceinline__ Walk begin_walk(const Plan& plan, const Header& header, bool live,
                                           u32 regime_unit = 1) {
    const u32 height = height_of(plan, header.level);
    Walk walk = {header.phase, 0, header.clock, header.horizon, header.overtime, height,
                 plan.steps,   0, live,         regime_unit};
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

__device__ __forceinline__ Column keeps_of(const Plan& plan, Column column) {
    return {(u8*)&column[plan.tally_rows], column.stride};
}

__device__ __forceinline__ bool is_kept(const Plan& plan, Column keeps, u32 by, u32 coin) {
    return !THINS || (i32)coin <= (i32)keeps[by];
}

// One draw. Returns whether its move was made; the caller then retires and credits.
template <bool ENDLESS = false>
__device__ __forceinline__ bool take_draw(const Plan& plan, Walk& walk, Step step, bool kept) {
    const bool drawn = (ENDLESS && is_steady(plan)) || (walk.live & kept);
    const bool late = !ENDLESS && HORIZON && walk.clock + step.time > walk.horizon;
    const bool made = drawn & !late;
    walk.clock = drawn ? min(late ? walk.horizon : walk.clock + step.time, MAX) : walk.clock;
    walk.height += made ? step.shift : 0;
    walk.phase = made ? step.next : walk.phase;
    walk.left -= made;
    walk.flags |= made ? step.flags : 0;
    settle<ENDLESS>(plan, walk);
    return made;
}

__device__ __forceinline__ void retire(const Plan& plan, Column column, uint4 move) {
    if (RETIRES && (move.y & RETIRE)) column[plan.tally_rows + (move.y & BY)] = (u32)-1;
}

// Atomic, so that nothing waits for the old total and lanes may share a column. Capping after each
// addition gives min(total, MAX) in any order, as long as the additions under way fit beside MAX.
__device__ __forceinline__ void add_to(const Plan& plan, Column column, u32 row, u32 amount) {
    atomicAdd(&column[row], amount);
    if (WIDE) atomicMin(&column[row], MAX);
}

// Credit a move that was made `times` times.
__device__ __forceinline__ void credit(const Plan& plan, const Tables& tables, Column column,
                                       u32 number, uint4 move, u32 times = 1) {
    const auto total = [&](u32 amount) {
        return WIDE ? (u32)min((u64)amount * times, (u64)MAX) : amount * times;
    };
    if (CREDITS > 0) add_to(plan, column, move.y >> 21, total(move.w));
#pragma unroll
    for (int further = 0; further < (int)CREDITS - 1; ++further) {
        const uint2* credits = (const uint2*)(tables.packed + plan.credits_at);
        const uint2 more = credits[number * (CREDITS - 1) + further];
        add_to(plan, column, more.x, total(more.y));
    }
}

// Why a path ended follows from where it stands.
__device__ __forceinline__ bool was_cut_short(const Plan& plan, const Walk& walk) {
    if (walk.flags & STOP) return walk.flags & STUCK;
    if (HORIZON && walk.clock >= walk.horizon) return false;
    return walk.left > 0 || HORIZON || ENDS;
}

__device__ __forceinline__ void store_ending(const Plan& plan, Column column, const Walk& walk) {
    column[LEVEL_ROW] = walk.height - height_of(plan, 0);
    column[CLOCK_ROW] = walk.clock;
}
