// Does one input's absence change another's rate? A warp per task, all in one launch.
//
// The host seeds a fit for each test. A fit that clears the threshold queues four checks, which
// any idle warp takes. A task's result depends on its test alone, in integers, so the verdicts
// do not depend on who ran what.
//
// Work is handed out by one ticket counter, fits first. A warp that holds a check's ticket waits
// only for fits, and every fit's ticket is by then held by a warp that is running and never
// waits. So there is no deadlock, however few blocks are resident.

#include "common/basics.cuh"

constexpr u32 THREADS = 128;
constexpr u8 ABSENT = 1, PRESENT = 2;  // 0 is a run that says nothing of the input

enum Check : u32 { PLACEBO, FALSIFIER, EARLY_HALF, LATE_HALF, CHECKS };

constexpr u32 SHUFFLES_PER_LANE = 8;
constexpr i64 SCORE_UNIT = 256;  // a score is z squared in these units, with the sign of z
constexpr i64 HALF_SCORE = 693, FALSIFIER_SCORE = 1024;  // z = 1.645 and 2
constexpr u32 LEAST_SPELLS = 3;

struct Test {
    u32 without;
    u32 input;
    u32 kind;
};

struct Finding {
    i64 score;
    i64 absent_sum;
    i64 present_sum;
    i64 cleared;
    i64 figures[4];  // per check: the shuffles that did as well, or a score
    i64 passed[4];
};

struct Queue {
    u32 tickets;
    u32 fits_done;
    u32 length;
};

struct Effects {
    const u16* rates;  // [kind][input][run], each below 2^14
    const u8* states;  // [input][run]
    const Test* tests;
    // Cleared before the launch:
    Finding* findings;
    Queue* queue;
    u32* queued;  // tests that cleared, counting from 1
    i64 threshold;
    u32 test_count;
    u32 inputs;
    u32 runs;  // at most 2^16, which keeps every product below within 63 bits
};

struct Group {
    u32 count, sum;
    u64 squares;

    __device__ void add(bool is_member, u32 rate) {
        count += is_member;
        sum += is_member ? rate : 0;
        squares += is_member ? rate * rate : 0;
    }

    __device__ Group over_warp() const {
        return {__reduce_add_sync(ALL_LANES, count), __reduce_add_sync(ALL_LANES, sum),
                __shfl_sync(ALL_LANES, running_sum(squares), 31)};
    }

    __device__ i64 mean() const { return (u64(sum) << 8) / count; }
    __device__ u64 variance() const {
        return ((squares - u64(sum) * sum / count) << 16) / (count - 1);
    }
};

struct Contrast {
    i64 difference, score;
};

// The variance of the difference is the larger of Welch's and that under shuffling.
__device__ inline Contrast contrast(Group a, Group b) {
    if (a.count < 2 || b.count < 2) return {0, 0};
    const u64 pooled = Group{a.count + b.count, a.sum + b.sum, a.squares + b.squares}.variance();
    const u64 variance =
        max(a.variance() / a.count + b.variance() / b.count, pooled / a.count + pooled / b.count);
    const i64 difference = a.mean() - b.mean();
    const i64 size = u64(difference * difference * SCORE_UNIT) / max(variance, 1ull);
    return {difference, difference < 0 ? -size : size};
}

// One test's runs, 32 at a time.
struct Series {
    const u8 *without, *input;
    const u16* rates;
    u32 runs;

    struct Chunk {
        u32 rate;
        u32 counted, absent;  // sets of lanes
    };

    __device__ Chunk chunk(u32 index) const {
        const u32 run = min(index * 32 + lane_id(), runs - 1);
        const u32 state = __ldg(without + run), other = __ldg(input + run),
                  rate = __ldg(rates + run);
        const bool counted = index * 32 + lane_id() < runs && other == PRESENT && state;
        return {rate, __ballot_sync(ALL_LANES, counted),
                __ballot_sync(ALL_LANES, counted && state == ABSENT)};
    }

    __device__ u32 chunks() const { return (runs + 31) / 32; }
};

struct Sides {
    Group marked, others;
};

// Walks from the last run to the first. `choose` is told whether `without` misses this run, whether
// it misses the next counted one, and how many later ones it misses; it sets `marked` or `other`.
template <typename Choose>
__device__ inline Sides tally(const Series& series, Choose choose) {
    Sides sides = {};
    u32 later_absences = 0;
    bool next_chunk_opens_absent = false;
#pragma unroll 4
    for (u32 index = series.chunks(); index--;) {
        const Series::Chunk chunk = series.chunk(index);
        const u32 above = chunk.counted & (~1u << lane_id());
        const bool before_absence =
            above ? (above & -above & chunk.absent) != 0 : next_chunk_opens_absent;
        bool marked = false, other = false;
        if (chunk.counted >> lane_id() & 1) {
            choose(chunk.absent >> lane_id() & 1, before_absence,
                   later_absences + __popc(above & chunk.absent), marked, other);
        }
        sides.marked.add(marked, chunk.rate);
        sides.others.add(other, chunk.rate);
        later_absences += __popc(chunk.absent);
        if (chunk.counted) next_chunk_opens_absent = chunk.counted & -chunk.counted & chunk.absent;
    }
    return {sides.marked.over_warp(), sides.others.over_warp()};
}

__device__ inline Sides tally_absences(const Series& series) {
    return tally(series, [](bool absent, bool, u32, bool& marked, bool& other) {
        marked = absent;
        other = !absent;
    });
}

__device__ inline u32 scrambled(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x7feb352du;
    bits = (bits ^ bits >> 15) * 0x846ca68bu;
    return bits ^ bits >> 16;
}

// How many of 256 shuffles of the absences stray as far from the mean as the real ones. Each
// shuffle takes a run with chance (still wanted) / (still to come).
__device__ inline u32 placebo(const Series& series, const Sides& real) {
    const u32 count = real.marked.count + real.others.count,
              sum = real.marked.sum + real.others.sum;
    u32 wanted[SHUFFLES_PER_LANE], sums[SHUFFLES_PER_LANE] = {};
    for (u32& each : wanted) each = real.marked.count;
    for (u32 index = 0, left = count; index < series.chunks(); index++) {
        const Series::Chunk chunk = series.chunk(index);
        for (u32 lanes = chunk.counted; lanes; lanes &= lanes - 1, left--) {
            const u32 rate = __shfl_sync(ALL_LANES, chunk.rate, __ffs(lanes) - 1);
#pragma unroll
            for (u32 own = 0; own < SHUFFLES_PER_LANE; own++) {
                const u32 shuffle = own * 32 + lane_id();
                const bool taken = __umulhi(scrambled(left << 8 | shuffle), left) < wanted[own];
                wanted[own] -= taken;
                sums[own] += taken ? rate : 0;
            }
        }
    }
    const auto stray = [&](u32 part) {
        return llabs(i64(part) * count - i64(sum) * real.marked.count);
    };
    u32 as_far = 0;
    for (const u32 part : sums) as_far += stray(part) >= stray(real.marked.sum);
    return __reduce_add_sync(ALL_LANES, as_far);
}

__device__ inline void run_check(const Series& series, u32 check, Finding& finding) {
    const Sides whole = tally_absences(series);
    const i64 difference = contrast(whole.marked, whole.others).difference,
              sign = difference < 0 ? -1 : 1;
    i64 figure;
    bool passed;
    if (check == PLACEBO) {
        figure = placebo(series, whole);
        passed = figure == 0;
    } else {
        const bool falsifying = check == FALSIFIER;
        const Sides sides = tally(
            series, [&](bool absent, bool before_absence, u32 later, bool& marked, bool& other) {
                const bool included =
                    falsifying ? !absent : (later < whole.marked.count / 2) == (check == LATE_HALF);
                marked = included && (falsifying ? before_absence : absent);
                other = included && !marked;
            });
        const Contrast part = contrast(sides.marked, sides.others);
        const bool foretold =
            sign * part.score >= FALSIFIER_SCORE && 3 * sign * part.difference >= sign * difference;
        figure = part.score;
        passed = falsifying ? sides.marked.count >= LEAST_SPELLS && !foretold
                            : sign * part.score >= HALF_SCORE;
    }
    if (lane_id() == 0) {
        finding.figures[check] = figure;
        finding.passed[check] = passed;
    }
}

// A change of less than a twentieth does not clear, however sure it is.
__device__ inline void run_fit(const Effects& job, const Series& series, u32 test) {
    const Sides sides = tally_absences(series);
    const Contrast found = contrast(sides.marked, sides.others);
    if (lane_id()) return;
    Finding& finding = job.findings[test];
    finding.score = found.score;
    finding.absent_sum = sides.marked.sum;
    finding.present_sum = sides.others.sum;
    if (found.score && llabs(found.score) >= job.threshold &&
        20 * llabs(found.difference) >= sides.others.mean()) {
        finding.cleared = 1;
        atomicExch(job.queued + atomicAdd(&job.queue->length, 1u), test + 1);
        __threadfence();  // whoever sees this fit done sees its entry
    }
    atomicAdd(&job.queue->fits_done, 1u);
}

__device__ inline u32 fresh(const u32* word) { return *const_cast<const volatile u32*>(word); }

// The test at this place of the queue, counting from 1, or 0 if there will never be one.
__device__ inline u32 await_queued(const Effects& job, u32 place) {
    if (place >= job.test_count) return 0;
    while (fresh(&job.queue->fits_done) < job.test_count && !fresh(job.queued + place))
        __nanosleep(2000);
    __threadfence();
    return fresh(job.queued + place);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    judge_effects(const __grid_constant__ Effects job) {
    for (;;) {  // there are at most five tickets a test
        u32 ticket = 0, test = 0;
        if (lane_id() == 0) {
            ticket = atomicAdd(&job.queue->tickets, 1u);
            test = ticket < job.test_count ? ticket + 1
                                           : await_queued(job, (ticket - job.test_count) / CHECKS);
        }
        ticket = __shfl_sync(ALL_LANES, ticket, 0);
        test = __shfl_sync(ALL_LANES, test, 0);
        if (!test--) return;

        const Test asked = job.tests[test];
        const u64 runs = job.runs;
        const Series series = {job.states + asked.without * runs, job.states + asked.input * runs,
                               job.rates + (asked.kind * job.inputs + asked.input) * runs,
                               job.runs};
        if (ticket < job.test_count) run_fit(job, series, test);
        else run_check(series, (ticket - job.test_count) % CHECKS, job.findings[test]);
    }
}
