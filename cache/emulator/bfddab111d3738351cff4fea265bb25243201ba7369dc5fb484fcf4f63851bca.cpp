#include "cuda.h"
#line 1 "price/tabulate.cu"
// Each measure's distribution, a block to a measure: its range and mean, a weighted histogram at
// its thresholds, and exact quantiles, found by narrowing each one's bin 256-fold at a time.
// Only integers are added, so the order of the atomics does not show.
//
// Here `needs` has an entry per measure, and `reply_rows` is the most thresholds.

#line 1 "price/price.cuh"
// From hits to a combination's figures, in integers.

#line 1 "common/plan.cuh"
// What the host tells the scan kernels. The host reads these layouts from this file.

#line 1 "common/basics.cuh"
// Types and warp-wide helpers for every kernel.

typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __align__(16) u8 name[]
#endif

// Most of a short kernel runs once, straight from a cold instruction cache, so smaller is faster.
#define ROLLED _Pragma("unroll 1")

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr u32 M = 1000000;
constexpr u32 MAX = 0x7fffffffu;

__device__ inline u32 lane_id() { return threadIdx.x & 31; }
__device__ inline u32 warp_id() { return threadIdx.x >> 5; }

// The same address in shared memory, but the compiler can no longer add it up anew at each use.
__device__ __forceinline__ u8* opaque(u8* address) {
#ifdef __CUDA_ARCH__
    const u32 number = __cvta_generic_to_shared(address);
    return (u8*)__cvta_shared_to_generic(__shfl_sync(ALL_LANES, number, lane_id()));
#else
    return address;
#endif
}

// A kernel in a graph may start while the one just ahead of it still runs, and must call this
// before it touches what that one writes. Only then may the next start, so at most two overlap.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#elif defined(EMULATED)
    emulator_await_previous_kernel();
#endif
}

// Exactly `dividend // divisor`, for a quotient below 2^41 and a divisor below 2^44, in a third of
// the instructions of `/`. A float estimate is right to 21 bits, so a second one, of the remainder,
// leaves an error of at most one, and the exact remainder then shows which way.
__device__ __forceinline__ u64 divide(u64 dividend, u64 divisor) {
    const float inverse = __fdividef(1.0f, (float)divisor);
    const u64 rough = (u64)((float)dividend * inverse);
    const i64 close = rough + __float2int_rd((float)(i64)(dividend - rough * divisor) * inverse);
    const i64 rest = dividend - close * divisor;
    return close - (rest < 0) + (rest >= (i64)divisor);
}

__device__ inline u64 or_of_lanes(u64 value) {
    const u64 high = __reduce_or_sync(ALL_LANES, (u32)(value >> 32));
    return high << 32 | __reduce_or_sync(ALL_LANES, (u32)value);
}

// The sum of `value` over this lane and all lower ones.
template <typename T>
__device__ inline T running_sum(T value) {
#pragma unroll
    for (u32 distance = 1; distance < 32; distance *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane_id() >= distance) value += below;
    }
    return value;
}

#line 4 "common/plan.cuh"

constexpr i32 OUT = -1;
constexpr u32 MOST_INPUTS = 64;
constexpr u32 MOST_CHOICES = 128;
constexpr u32 MOST_CONDITIONS = 256;

// What changes from one call to the next, apart from the inputs.
struct Header {
    u32 phase;
    u32 clock;
    i32 level;
    u32 horizon;
    u32 has_horizon;
    u32 choices;  // in use; the plan may have room for more
    u32 by;
    u32 top;
    u32 caution;
    u32 quotes;
    u32 questions;
    u32 others;     // in a cascade, how many inputs may go out
    u32 first_job;  // and the follow-up that this batch starts with
};

// Lives in pinned host memory. Only a graph's first kernel reads it, and copies for the rest.
struct Request {
    Header header;
    u8 other[64];
    u8 first_option[68];  // per input, and one past the last
    i32 options[384];     // value, chance
    u32 odds[256];
};

// One choice of options in one job. A job is a scan, or one follow-up of a cascade.
struct Scenario {
    u64 out;     // a bit per input
    u32 weight;  // 0 if it is dropped
    u32 cut_short;
};

// A condition holds when the sum of its terms lies within its bounds.
struct Test {
    i64 low;
    i64 high;
    u32 first_term;
    u32 end_term;
};

// A measure: a field of one row of a path's column, on top of its amount at the start.
struct Term {
    u32 row;
    u32 shift;
    u32 mask;
    i32 start;
};

// Holds a clock and level when each, less its low, is at most its span as an unsigned number.
struct RegimeRow {
    u32 regime;
    u32 clock_low;
    u32 clock_span;
    u32 level_low;
    u32 level_span;
};

// The defines of walk.cuh and lanes.cu, for general.cu.
struct Rules {
    u32 ends;
    u32 thins;
    u32 retires;
    u32 rows;
    u32 clocked;
    u32 credits;
    u32 wide;
    u32 sums;
    u32 finals;
    u32 tables_shared;
    u32 columns_shared;
};

// The one argument of every scan kernel. It is fixed when the graph is recorded.
struct Plan {
    // The board.
    u32 paths;
    u32 steps;
    u32 overtime;
    u32 longest_time;  // of any move
    u32 inputs;
    u32 phases;
    u32 tables;  // numbered regime * phases + phase
    u32 moves;
    u32 conditions;
    u32 measures;
    u32 slots;
    u32 product_payout;
    u32 least_error;  // M // paths
    u32 round_keys[20];
    RegimeRow regime_rows[8];
    const u32* phase_start;
    const u32* shares;  // [regime][move] -> share << 7 | by
    const u32* first_path;  // with FINALS, the number of the launch's path 0
    const u32* spreads;
    const u32* effect_start;  // [input] -> its first effect
    const u32* effects;       // without, factor
    const u64* needs;
    const u32* members;  // [slot]; see slots.cu
    u32* odds;
    const u32* quotes;  // members, odds; by rising members

    // The packed moves, with their further credits, tests and terms. See walk.cuh.
    const u8* packed;
    const u32* cells;  // [move] -> its cell; see relay.cu
    u32 packed_bytes;
    u32 credits_at;
    u32 tests_at;
    u32 terms_at;
    u32 tally_rows;
    u32 keep_rows;

    // Each scenario's image: guides, limits and, for the relay kernel, cells. See tables.cu.
    u8* images;
    u32 image_bytes;
    u32 limits_at;
    u32 cells_at;
    u32 guide_bits;
    u64* thresholds;

    // The launch shape.
    u32 choices;  // room for scenarios, per job
    u32 request_words;
    u32 span;    // paths per block
    u32 refill;  // idle lanes that make a warp take new paths
    u32 plane_quads;
    u32 fold_blocks;
    u32 fold_chunk;
    u32 fold_keys;  // per block, which stores them 2^fold_key_bits apart
    u32 fold_key_bits;
    u32 reply_rows;
    Rules rules;

    // Working memory and results.
    const Request* request;
    Header* header;
    Scenario* scenarios;
    u32* columns;  // where they do not fit in shared memory
    u32* truths;   // [scenario][condition / 32][path]
    u8* planes;    // [scenario][condition] -> a bit per path, padded with zeros to whole quads
    u32* singles;  // [scenario][condition] -> paths on which it holds
    i32* finals;   // [scenario][measure][path]
    u64* keys;     // [job][fold block][key]
    u32* counts;   // [job][slot] -> hits, probability
    u64* bests;    // [job][fold block] -> best key, slots ranked
    u64* winners;  // [job][16384], for a top too long to sort in shared memory
    const i16* literals;
    const u32* quoted;
    i64* reply;
    i64* table;
};

// Called by a whole block. Its last threads do the work, while the first fetch the rest.
__device__ inline void fetch_odds(const Plan& plan) {
    const u32 condition = blockDim.x - 1 - threadIdx.x;
    if (condition < plan.conditions) plan.odds[condition] = plan.request->odds[condition];
}

// The first row of a job's reply. DONE is set last, for a host that watches it.
enum { REPLY_RESULTS, REPLY_SCENARIOS, REPLY_RANKED, REPLY_CUT_SHORT, REPLY_DONE };

// Called by one whole warp.
__device__ inline void report_scenarios(const Plan& plan, const Scenario* scenarios, i64* reply) {
    u32 kept = 0, cut_short = 0;
    ROLLED for (u32 choice = lane_id(); choice < plan.choices; choice += 32) {
        kept += scenarios[choice].weight > 0;
        cut_short += scenarios[choice].cut_short;
    }
    kept = __reduce_add_sync(ALL_LANES, kept);
    cut_short = __reduce_add_sync(ALL_LANES, cut_short);
    if (lane_id() == 0) {
        reply[REPLY_SCENARIOS] = kept;
        reply[REPLY_CUT_SHORT] = cut_short;
    }
}

#line 4 "price/price.cuh"

enum { SLOT, SCORE, HITS, PROBABILITY, STANDARD_ERROR, INDEPENDENT, LIFT, PAYOUT, STANDS,
       FAIR_ODDS, EDGE, STATUS, MEMBERS, ROW = MEMBERS + 4 };
enum { PRICED, REDUNDANT, VOID };
constexpr u32 OPPOSITE = 256;

// One job's scenarios, as seen by a combination that needs the inputs in `needs`.
struct Standing {
    const Scenario* scenarios;
    const u32* singles;
    u64 needs;
    u32 weight;  // of those in which it stands

    __device__ bool stands_in(u32 choice) const {
        return scenarios[choice].weight && !(scenarios[choice].out & needs);
    }

    // The same scenarios, for other needs.
    __device__ Standing needing(const Plan& plan, u64 inputs) const {
        Standing other = {scenarios, singles, inputs, 0};
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            if (other.stands_in(choice)) other.weight += scenarios[choice].weight;
        }
        return other;
    }

    __device__ u32 share_of(const Standing& all) const {
        return weight == all.weight ? M : divide((u64)weight * M, all.weight);
    }

    // `mass` is the sum of weight times hits.
    __device__ u32 chance(const Plan& plan, u64 mass) const {
        return divide(mass * M, (u64)weight * plan.paths);
    }

    __device__ u32 chance_of(const Plan& plan, u32 literal) const {
        u64 mass = 0;
        ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
            const u32 hits = singles[choice * plan.conditions + literal % OPPOSITE];
            const u32 counted = stands_in(choice) ? scenarios[choice].weight : 0;
            mass += (u64)counted * (literal < OPPOSITE ? hits : plan.paths - hits);
        }
        return chance(plan, mass);
    }
};

__device__ inline Standing all_scenarios(const Plan& plan) {
    return Standing{plan.scenarios, plan.singles, 0, 0}.needing(plan, 0);
}

__device__ __forceinline__ u64 fair_odds(u32 probability) {
    return probability ? divide((u64)M * M, probability) : 0;
}

__device__ inline u32 standard_error(const Plan& plan, u32 probability) {
    const u64 variance = divide((u64)probability * (M - probability), plan.paths);
    u64 root = (u32)sqrtf((float)variance);  // within one of the integer root
    if (root * root > variance) --root;
    if ((root + 1) * (root + 1) <= variance) ++root;
    return max((u32)root, plan.least_error) + 1;
}

// `size` is at most N; the loops unroll so that short lists stay in registers.
template <u32 N>
__device__ __forceinline__ u64 lifted(u64 figure, const u32 (&chances)[N], u32 size) {
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place >= size) break;
        const u32 chance = max(chances[place], 1u);
        figure = divide(min(figure, (u64)M * chance) * M, chance);  // at most M * M
    }
    return figure;
}

// What a combination pays without a quote, or 0.
template <u32 N>
__device__ __forceinline__ u64 unquoted_payout(const Plan& plan, const u32 (&literals)[N],
                                               u32 size) {
    if (size > 1 && !plan.product_payout) return 0;
    u64 payout = M;
#pragma unroll
    for (u32 place = 0; place < N; ++place) {
        if (place >= size) continue;
        const u32 odds = literals[place] < OPPOSITE ? plan.odds[literals[place]] : 0;
        payout = min(payout * odds / M, 5000ull * M);
    }
    return payout;
}

__device__ __forceinline__ i64 edge_of(u32 probability, u64 payout) {
    return (i64)(probability * payout / M) - M;
}

// A combination that stands, ready to price.
template <u32 N>
struct Priced {
    u32 chances[N];
    u32 size, hits, probability, stands;
    u64 payout;
};

constexpr u32 PARTS = 4;

// Together the parts fill HITS to EDGE. Each is a chain of divisions, so each gets a warp.
template <u32 N>
__device__ __forceinline__ void write_figures(const Plan& plan, const Priced<N>& priced, u32 part,
                                              i64* row) {
    if (part == 0) {
        row[LIFT] = lifted(priced.probability, priced.chances, priced.size);
    } else if (part == 1) {
        u64 independent = M;
#pragma unroll
        for (u32 place = 0; place < N; ++place) {
            if (place >= priced.size) break;
            independent = independent * priced.chances[place] / M;
        }
        row[INDEPENDENT] = independent;
    } else if (part == 2) {
        row[STANDARD_ERROR] = standard_error(plan, priced.probability);
        row[FAIR_ODDS] = fair_odds(priced.probability);
    } else {
        row[HITS] = priced.hits, row[PROBABILITY] = priced.probability;
        row[STANDS] = priced.stands, row[PAYOUT] = priced.payout;
        row[EDGE] = priced.payout ? edge_of(priced.probability, priced.payout) : 0;
    }
}

#line 8 "price/tabulate.cu"

enum { SUMMARY_STANDS, MEAN, LEAST, GREATEST, STRIDE, THRESHOLDS, FIRST_QUANTILE };
constexpr u32 QUANTILES = 7, SUMMARY = FIRST_QUANTILE + QUANTILES;
constexpr u32 BINS = 2048, NARROWING = 256;
static_assert(QUANTILES * NARROWING <= BINS, "all quantiles narrow in one pass");

__device__ inline u32 quantile_ppm(u32 number) {
    const u32 percents[QUANTILES] = {1, 5, 25, 50, 75, 95, 99};
    return percents[number] * (M / 100);
}

struct Scratch {
    u32 counts[BINS];
    u64 masses[BINS];  // after `accumulate`, the mass of each bin and all before it
    u64 warp_masses[32];
    u64 sums[MOST_CHOICES];
    i32 least, greatest;
    u32 lows[QUANTILES];     // where each quantile's bin starts, above the first threshold
    u64 missing[QUANTILES];  // the mass that it still needs from that bin
};

__device__ inline i64 floor_divide(i64 value, i64 by) { return value / by - (value % by < 0); }

template <typename Visit>
__device__ __forceinline__ void each_value(const Plan& plan, u32 choice, Visit visit) {
    const i32* values = plan.finals + ((u64)choice * plan.measures + blockIdx.x) * plan.paths;
#pragma unroll 8
    for (u32 path = threadIdx.x; path < plan.paths; path += blockDim.x) visit(values[path]);
}

__device__ inline void find_range(const Plan& plan, const Standing& standing, Scratch& scratch) {
    if (threadIdx.x == 0) scratch.least = MAX, scratch.greatest = -(i32)MAX;
    ROLLED for (u32 choice = threadIdx.x; choice < plan.choices; choice += blockDim.x) {
        scratch.sums[choice] = 0;
    }
    __syncthreads();
    i32 least = MAX, greatest = -(i32)MAX;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        u64 sum = 0;  // two's complement
        each_value(plan, choice, [&](i32 value) {
            least = min(least, value), greatest = max(greatest, value), sum += (i64)value;
        });
        sum = running_sum(sum);
        if (lane_id() == 31) atomicAdd(&scratch.sums[choice], sum);
    }
    least = __reduce_min_sync(ALL_LANES, least), greatest = __reduce_max_sync(ALL_LANES, greatest);
    if (lane_id() == 0) atomicMin(&scratch.least, least), atomicMax(&scratch.greatest, greatest);
    __syncthreads();
}

// The weighted sum, measured from the least value, can need 75 bits, so it is divided in parts.
__device__ inline i64 mean_of(const Plan& plan, const Standing& standing, const Scratch& scratch,
                              u64 all) {
    u64 high = 0, low = 0;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        const u64 sum = scratch.sums[choice] - (u64)((i64)scratch.least * plan.paths);
        const u32 weight = standing.scenarios[choice].weight;
        high += (sum >> 16) * weight, low += (sum & 0xffff) * weight;
    }
    const u64 rest = (high % all << 16) + low;
    const u64 whole = (high / all << 16) + rest / all;
    return ((i64)whole + scratch.least) * M + (i64)(rest % all * M / all);
}

// Weigh what `count` puts in the first `bins` of `counts`, and leave running sums in `masses`.
template <typename Count>
__device__ __forceinline__ void accumulate(const Plan& plan, const Standing& standing,
                                           Scratch& scratch, u32 bins, Count count) {
    ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) scratch.masses[bin] = 0;
    ROLLED for (u32 choice = 0; choice < plan.choices; ++choice) {
        if (!standing.stands_in(choice)) continue;
        ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) scratch.counts[bin] = 0;
        __syncthreads();
        each_value(plan, choice, count);
        __syncthreads();
        ROLLED for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) {
            scratch.masses[bin] += (u64)scratch.counts[bin] * standing.scenarios[choice].weight;
        }
    }
    u64 before = 0;
    ROLLED for (u32 base = 0; base < bins; base += blockDim.x) {
        const u32 bin = base + threadIdx.x;
        u64 through = running_sum(bin < bins ? scratch.masses[bin] : 0);
        if (lane_id() == 31) scratch.warp_masses[warp_id()] = through;
        __syncthreads();
        through += before;
        ROLLED for (u32 warp = 0; warp < blockDim.x / 32; ++warp) {
            if (warp < warp_id()) through += scratch.warp_masses[warp];
            before += scratch.warp_masses[warp];
        }
        if (bin < bins) scratch.masses[bin] = through;
        __syncthreads();
    }
}

// Move one quantile to its bin among the `bins` from `first` on, each `width` wide.
__device__ inline void narrow(Scratch& scratch, u32 quantile, u32 first, u32 bins, u32 width) {
    const auto before = [&](u32 bin) { return bin ? scratch.masses[bin - 1] : 0; };
    const u64 goal = before(first) + scratch.missing[quantile];
    u32 low = first;
    ROLLED for (u32 high = first + bins - 1; low < high;) {
        const u32 middle = (low + high) / 2;
        if (scratch.masses[middle] >= goal) high = middle;
        else low = middle + 1;
    }
    scratch.lows[quantile] += (low - first) * width;
    scratch.missing[quantile] = goal - before(low);
}

__device__ inline u32 stride_for(i32 least, i32 greatest, u32 most) {
    ROLLED for (i64 decade = 1;; decade *= 10) {  // 2 * 10^9 suits every range
        ROLLED for (i64 stride = decade; stride <= 5 * decade;
                    stride += stride == decade ? decade : 3 * decade) {
            if (stride * most <= (i64)greatest - least) continue;
            if (floor_divide(greatest, stride) - floor_divide(least, stride) < most) return stride;
        }
    }
}

extern "C" __global__ void __launch_bounds__(1024) tabulate(const __grid_constant__ Plan plan) {
    __shared__ Scratch scratch;
    await_previous_kernel();
    const Standing everywhere = all_scenarios(plan);
    const Standing standing = everywhere.needing(plan, plan.needs[blockIdx.x]);
    const u32 most = plan.reply_rows;
    const u64 all = (u64)standing.weight * plan.paths;
    i64* summary = plan.reply + ROW + blockIdx.x * SUMMARY;
    i64* table = plan.table + 2ull * blockIdx.x * most;
    if (blockIdx.x == 0 && warp_id() == 1) report_scenarios(plan, plan.scenarios, plan.reply);
    if (all == 0) {
        if (threadIdx.x < SUMMARY) summary[threadIdx.x] = 0;
        ROLLED for (u32 item = threadIdx.x; item < 2 * most; item += blockDim.x) table[item] = 0;
        return;
    }

    find_range(plan, standing, scratch);
    const u32 stride = stride_for(scratch.least, scratch.greatest, most);
    const i64 origin = floor_divide(scratch.least, stride) * stride;
    const u32 thresholds = (u32)(scratch.greatest - origin) / stride + 1;
    const auto offset = [&](i32 value) { return (u32)value - (u32)origin; };
    accumulate(plan, standing, scratch, thresholds, [&](i32 value) {
        atomicAdd(&scratch.counts[stride == 1 ? offset(value) : offset(value) / stride], 1u);
    });

    ROLLED for (u32 bin = threadIdx.x; bin < most; bin += blockDim.x) {
        const u64 reaching = bin >= thresholds ? 0 : bin ? all - scratch.masses[bin - 1] : all;
        table[2 * bin] = standing.chance(plan, reaching);
        table[2 * bin + 1] = reaching;
    }
    if (threadIdx.x < QUANTILES) {
        scratch.lows[threadIdx.x] = 0;
        scratch.missing[threadIdx.x] = (quantile_ppm(threadIdx.x) * all + M - 1) / M;
        narrow(scratch, threadIdx.x, 0, thresholds, stride);
    }
    ROLLED for (u32 width = stride; width > 1;) {
        const u32 shift = max(32 - __clz(width - 1), 8) - 8;
        __syncthreads();
        accumulate(plan, standing, scratch, QUANTILES * NARROWING, [&](i32 value) {
            ROLLED for (u32 quantile = 0; quantile < QUANTILES; ++quantile) {
                const u32 low = scratch.lows[quantile], within = offset(value) - low;
                if (offset(value) < low || within >= width) continue;
                atomicAdd(&scratch.counts[quantile * NARROWING + (within >> shift)], 1u);
            }
        });
        width = 1u << shift;
        if (threadIdx.x < QUANTILES) {
            narrow(scratch, threadIdx.x, threadIdx.x * NARROWING, NARROWING, width);
        }
    }

    __shared__ i64 row[SUMMARY];
    if (threadIdx.x < QUANTILES) {
        row[FIRST_QUANTILE + threadIdx.x] = origin + scratch.lows[threadIdx.x];
    }
    if (threadIdx.x == 32) {
        row[SUMMARY_STANDS] = standing.share_of(everywhere);
        row[MEAN] = mean_of(plan, standing, scratch, all);
        row[LEAST] = scratch.least, row[GREATEST] = scratch.greatest;
        row[STRIDE] = stride, row[THRESHOLDS] = thresholds;
    }
    __syncthreads();
    if (threadIdx.x < SUMMARY) summary[threadIdx.x] = row[threadIdx.x];
}

EMULATOR_KERNEL(tabulate)