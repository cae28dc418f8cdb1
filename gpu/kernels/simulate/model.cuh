// The first two kernels for a board with a model. The model's own code, which the host prints from
// the typed core, follows this file and defines `set_up` and `simulate_path`.
//
//   for s in scenarios:
//       prepared[s] = set_up(the inputs of s)
//       for p in paths: measures = simulate_path(prepared[s], p); test or store each
//
//   STOCK             the uniform values that a thread has room for, which is a power of two
//   LEAST_BLOCKS      that a multiprocessor must hold at once, which bounds the registers
//   STAGED_CONSTANTS  the bytes of the constants, if paths read them from shared memory, or else 0
//   STAGED_PREPARED   the same for the scenario's prepared memory

#include "common/philox.cuh"
#include "simulate/scenario.cuh"

constexpr u32 PATH_THREADS = 128;  // so a block fills one quad of each plane
constexpr u32 SETUP_THREADS = 256;
constexpr u32 ROW = 8 * PATH_THREADS;  // bytes of the stock that hold one value for each thread
constexpr u32 TAIL = 1 << 12, FINER = 1 << 16;  // as in the library's uniforms.py
constexpr u32 REPORTED_AT = 1 << 18;            // as in passes/metering.py
constexpr i32 STOPPED = -1;
constexpr u64 NO_FAILURE = ~0ull;
constexpr u64 OVER_BUDGET = NO_FAILURE - 1;  // any other failure is its path, and then its code

// What an event changes, in pinned memory. Every input's value follows it.
struct ModelRequest {
    i64 budget;     // operations
    u32 uncertain;  // inputs that have several options
    u16 input[7];
    u16 first_option[8];
    f64 options[260];  // value and chance
};

// Where a measure goes. Its truths go to the block's row of the same number: where it lies within
// these bounds or, for a boolean, where it holds. Its values go to a column only if one is wanted.
struct Outlet {
    i64 low;  // the bits of a double, for a measure of doubles
    i64 high;
    i64 column;  // the byte at which it begins, or below 0
    u64 spare;
};

// Where a test finds its truths. One that `test_rows` makes from columns has NO_ROW.
constexpr u32 NO_ROW = ~0u;
struct Route {
    u32 row;
    u32 where_set;    // all ones if the test holds where the row's bit is set
    u32 where_clear;  // the same where it is not
};

// What the library's routines need.
struct Context {
    const u8* constants;
    u32 path, key_low, key_high;
};

template <typename T>
struct Outcome {
    T value;
    i32 fault;
};

// Python's arithmetic, on numbers that may be anything where a branch is not really taken.

template <typename T>
__device__ __forceinline__ T floor_quotient(T a, T b) {
    if (b == 0 || b == -1) return (T)(0 - (u64)a) * -b;
    return a / b - (a % b != 0 && (a ^ b) < 0);
}

template <typename T>
__device__ __forceinline__ T floor_remainder(T a, T b) {
    if (b == 0 || b == -1) return 0;
    return a % b + (a % b != 0 && (a ^ b) < 0 ? b : 0);
}

__device__ __forceinline__ bool add_fits(i64 a, i64 b) {
    const i64 sum = (u64)a + b;
    return ((a ^ sum) & (b ^ sum)) >= 0;
}

__device__ __forceinline__ bool sub_fits(i64 a, i64 b) {
    return ((a ^ b) & (a ^ (i64)((u64)a - b))) >= 0;
}

__device__ __forceinline__ bool mul_fits(i64 a, i64 b) {
    const i64 high = __umul64hi(a, b) - (a < 0 ? b : 0) - (b < 0 ? a : 0);
    return high == (i64)((u64)a * b) >> 63;
}

__device__ __forceinline__ i64 add_to_high_half(u64 a, u32 b) {
    return __double_as_longlong(__hiloint2double((u32)(a >> 32) + b, (u32)a));
}

__device__ __noinline__ uint4 keyed_philox(Context context, u32 b, u32 c, u32 d) {
    u32 keys[20];
#pragma unroll
    for (u32 round = 0; round < 10; ++round) {
        keys[2 * round] = context.key_low + round * 0x9E3779B9u;
        keys[2 * round + 1] = context.key_high + round * 0xBB67AE85u;
    }
    return philox(keys, context.path, b, c, d);
}

__device__ __forceinline__ u32 later_word(Context context, u32 number, u32 k) {
    return word_of(keyed_philox(context, number, 1, (k - 1) / 4), (k - 1) % 4);
}

__device__ __noinline__ void note_failure(const Plan& plan, u32 path, i32 code) {
    const u64 key = code == STOPPED ? OVER_BUDGET : (u64)path << 32 | code;
    atomicMin(&plan.failures[blockIdx.y], key);
    plan.scenarios[blockIdx.y].cut_short = 1;  // which every kind of reply reports
}

// End the thread of a path that fails. No vote or barrier then waits for it. A `return` would cost
// instructions at every check, to take the lane out of the branches that it is in.
[[noreturn]] __device__ __forceinline__ void end_thread() {
#ifdef __CUDA_ARCH__
    asm volatile("exit;");
    __builtin_unreachable();
#else
    emulator_exit();
#endif
}

// Take work from the budget, and tell whether there was enough.
__device__ inline bool spend(const Plan& plan, u64 work) {
    return (i64)atomicAdd((u64*)plan.budget, 0 - work) >= (i64)work;
}

__device__ inline u32 lowest_failure(const Plan& plan) {
    return *(const volatile u64*)&plan.failures[blockIdx.y] >> 32;
}

// Spend a path's work so far. The first path always goes on, as its failure is the best to report.
__device__ __noinline__ bool may_go_on(const Plan& plan, u32 path, u32 work) {
    const bool is_within = spend(plan, work);
    if (!is_within) note_failure(plan, 0, STOPPED);
    return path == 0 || (is_within && lowest_failure(plan) > path);
}

__device__ __forceinline__ bool holds(const Outlet*, bool value) { return value; }

__device__ __forceinline__ bool holds(const Outlet* outlet, i32 value) {
    const uint4 bounds = __ldg((const uint4*)outlet);
    return ((i32)bounds.x <= value) & (value <= (i32)bounds.z);
}

__device__ __forceinline__ bool holds(const Outlet* outlet, i64 value) {
    const longlong2 bounds = __ldg((const longlong2*)outlet);
    return (bounds.x <= value) & (value <= bounds.y);
}

__device__ __forceinline__ bool holds(const Outlet* outlet, f64 value) {
    const longlong2 bounds = __ldg((const longlong2*)outlet);
    return (__longlong_as_double(bounds.x) <= value) & (value <= __longlong_as_double(bounds.y));
}

// Send one measure of a path to its outlet. A whole warp calls this together.
template <typename Cell, typename T>
__device__ __forceinline__ void send(const Outlet* outlet, u32* truths, u8* columns, u32 path,
                                     T value) {
    *truths = __ballot_sync(ALL_LANES, holds(outlet, value));
    if (!columns) return;
    const i64 column = __ldg(&outlet->column);
    if (column >= 0) ((Cell*)(columns + column))[path] = value;
}

// The same as a call, which is quicker to compile where a model has many.
template <typename Cell, typename T>
__device__ __noinline__ void send_apart(const Outlet* outlet, u32* truths, u8* columns, u32 path,
                                        T value) {
    send<Cell>(outlet, truths, columns, path, value);
}

// The uniform value of a word, which is written straight into the bits of a double.
__device__ __forceinline__ f64 unit_of(u32 word) {
    return __longlong_as_double(0x4130000000000000ll | word) - (0x1p20 - 0x1p-33);
}

// Whether any word lies at either end, where its value needs more bits.
template <u32 BLOCKS>
__device__ __forceinline__ bool has_far_word(const uint4 (&words)[BLOCKS]) {
    u32 nearest = ~0u;
#pragma unroll
    for (u32 each = 0; each < 4 * BLOCKS; ++each) {
        nearest = min(nearest, word_of(words[each / 4], each % 4) + TAIL);
    }
    return __builtin_expect(nearest < 2 * TAIL, false);
}

// Give 20 more bits to those of a thread's `count` newest values that lie at either end.
__device__ __noinline__ void refine(Context context, f64* stock, u32 made, u32 count) {
    ROLLED for (u32 number = made - count; number < made; ++number) {
        f64& unit = stock[number % STOCK * PATH_THREADS];
        const u32 word = unit * 0x1p32;
        if (word + TAIL >= 2 * TAIL) continue;
        unit = ((f64)((u64)word << 20 | later_word(context, number, FINER) >> 12) + 0.5) * 0x1p-52;
    }
}

struct Path {
    const Plan& plan;
    Context context;
    u32 number;    // in this launch. The threads past the last path repeat it
    bool is_real;  // so only the others' work counts
    const u8 *constants, *prepared;
    u8* columns;
    u32* truths;  // this warp's word of the first row
    u8* arrays;   // in shared memory
    f64* stock;   // [value % STOCK][thread]
    u32 drawn, made;  // counts of values, times ROW, plus the thread's own byte in a row
    u32 work;         // not yet taken from the budget

    __device__ __forceinline__ f64* place(u32 count) const {
        return (f64*)((u8*)stock + count % (STOCK * ROW));
    }

    __device__ __forceinline__ bool has_room(u32 blocks) const {
        return (i32)(made - drawn) <= (i32)((STOCK - 4 * blocks) * ROW);
    }

    // Work out the next few blocks of words, which `keep` then adds to the stock.
    template <bool IS_INLINE, u32 BLOCKS>
    __device__ __forceinline__ void make(uint4 (&words)[BLOCKS]) const {
#pragma unroll
        for (u32 each = 0; each < BLOCKS; ++each) {
            const u32 block = made / (4 * ROW) + each;
            words[each] = IS_INLINE ? philox(plan.round_keys, context.path, block, 0)
                                    : keyed_philox(context, block, 0, 0);
        }
    }

    // Like `make`, but safe without room: a lane that has none makes its newest blocks again.
    template <u32 BLOCKS>
    __device__ __forceinline__ void make_anyway(uint4 (&words)[BLOCKS]) {
        made -= has_room(BLOCKS) ? 0 : 4 * BLOCKS * ROW;
        make<true>(words);
    }

    template <u32 BLOCKS>
    __device__ __forceinline__ void keep(const uint4 (&words)[BLOCKS]) {
#pragma unroll
        for (u32 each = 0; each < BLOCKS; ++each, made += 4 * ROW) {
            f64* units = place(made);
#pragma unroll
            for (u32 lane = 0; lane < 4; ++lane) {
                units[lane * PATH_THREADS] = unit_of(word_of(words[each], lane));
            }
        }
        if (has_far_word(words)) refine(context, stock + threadIdx.x, made / ROW, 4 * BLOCKS);
    }

    // Move the next values into registers. They must be in stock, and the last must end a block.
    template <u32 COUNT>
    __device__ __forceinline__ void hold(f64 (&units)[COUNT]) {
#pragma unroll
        for (u32 each = 0; each < COUNT; ++each) units[each] = *place(drawn + each * ROW);
        made = drawn + COUNT * ROW;
    }

    // Like `keep`, for held values of which as many have been drawn. The stock itself goes stale.
    template <u32 BLOCKS, u32 COUNT>
    __device__ __forceinline__ void keep(const uint4 (&words)[BLOCKS], f64 (&units)[COUNT]) {
        constexpr u32 NEW = 4 * BLOCKS, LEFT = COUNT - NEW;
#pragma unroll
        for (u32 each = 0; each != LEFT; ++each) units[each] = units[NEW + each];
#pragma unroll
        for (u32 each = 0; each < NEW; ++each) {
            units[LEFT + each] = unit_of(word_of(words[each / 4], each % 4));
        }
        if (!has_far_word(words)) {
            made += NEW * ROW;
            return;
        }
        keep(words);
#pragma unroll
        for (u32 back = NEW; back; --back) units[COUNT - back] = *place(made - back * ROW);
    }

    // Forget the values in stock, so that they are made again from the block of the next draw.
    __device__ __forceinline__ void empty_stock() { made = drawn & ~(3 * ROW); }

    // Make sure of `count` values. Lanes that branch apart use theirs at different rates. So when
    // any lane needs more, all that have room take more, and few sit idle. A hot loop makes two
    // blocks at a time, so that their rounds overlap.
    template <bool IS_HOT>
    __device__ __forceinline__ void take_stock(i32 count) {
        ROLLED while (__any_sync(__activemask(), (i32)(made - drawn) < count * (i32)ROW)) {
            uint4 words[1 + IS_HOT];
            if (has_room(1 + IS_HOT)) make<IS_HOT>(words), keep(words);
        }
    }

    __device__ __forceinline__ f64 draw() {
        drawn += ROW;
        return *place(drawn - ROW);
    }

    template <typename T>
    __device__ __forceinline__ T cell(u32 column) const {
        return ((const T*)plan.rows)[(u64)column * plan.paths + number];
    }

    // An array that is not local has the threads' elements side by side.
    template <typename T>
    __device__ __forceinline__ T* in_shared(u32 start) const {
        return (T*)(arrays + start * PATH_THREADS) + threadIdx.x;
    }

    template <typename T>
    __device__ __forceinline__ T* in_scratch(u64 start) const {
        const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
        u8* const first = plan.scratch + (block * plan.scratch_bytes + start) * PATH_THREADS;
        return (T*)first + threadIdx.x;
    }

    // Without WRITES, the caller knows that no measure is wanted in a column.
    template <typename Cell, bool IS_INLINE, bool WRITES, typename T>
    __device__ __forceinline__ void output(u32 measure, T value) const {
        const Outlet* outlet = (const Outlet*)plan.outlets + measure;
        u32* const row = truths + 4 * measure;
        if (!WRITES) send<Cell>(outlet, row, nullptr, number, value);
        else if (IS_INLINE) send<Cell>(outlet, row, columns, number, value);
        else send_apart<Cell>(outlet, row, columns, number, value);
    }

    [[noreturn]] __device__ __forceinline__ void fail(i32 code) const {
        note_failure(plan, number, code);
        end_thread();
    }

    // Count work. The path ends here if the run is refused anyway.
    __device__ __forceinline__ void report(u32 more) {
        work += is_real ? more : 0;
        if (more < REPORTED_AT) return;
        if (!may_go_on(plan, number, work)) end_thread();
        work = 0;
    }
};

struct Setup {
    Context context;
    u8* prepared;
    u64* failure;  // shared, for the loops whose turns are spread over the threads
};

__device__ __forceinline__ i32 set_up(const Setup& setup);
__device__ __forceinline__ void simulate_path(Path& path);

// End a loop whose turns were spread over the threads. Each gives the turn at which it failed.
__device__ inline i32 first_failure(const Setup& setup, u32 turn, i32 code) {
    if (code) atomicMin(setup.failure, (u64)turn << 32 | code);
    if (!__syncthreads_or(code)) return 0;
    return (i32)*setup.failure;
}

// Put the scenario's options in their inputs' places, and return its chance.
__device__ inline f64 choose_options(const Plan& plan, const ModelRequest& request, u64 forced,
                                     f64* inputs) {
    u32 faster = 1;
    ROLLED for (u32 each = 0; each < request.uncertain; ++each) {
        faster *= request.first_option[each + 1] - request.first_option[each];
    }
    f64 chance = 1;
    ROLLED for (u32 each = 0; each < request.uncertain; ++each) {
        const u32 first = request.first_option[each], input = request.input[each];
        const u32 count = request.first_option[each + 1] - first;
        faster /= count;
        const u32 option = blockIdx.y % plan.choices / faster % count;
        const bool is_forced = input < MOST_INPUTS && forced >> input & 1;
        inputs[input] = request.options[2 * (first + option)];
        chance *= is_forced ? option == 0 : request.options[2 * (first + option) + 1];
    }
    return chance;
}

extern "C" __global__ void __launch_bounds__(SETUP_THREADS)
    prepare(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(nearby);
    __shared__ Request request;  // as far as `other`
    __shared__ ModelRequest model;
    __shared__ u32 out[2];
    __shared__ u64 weight, failure;
    u8* const prepared = plan.prepared + (u64)blockIdx.y * plan.prepared_bytes;
    u8* const memory = plan.prepares_nearby ? nearby : prepared;
    f64* const inputs = (f64*)memory;
    const u32 thread = threadIdx.x;

    await_previous_kernel();
    const u64* given = (const u64*)plan.model_request;
    const u32 model_words = min((u32)sizeof model / 8, 8 + 2 * (plan.choices + 1));
    // Each trip over the bus takes a microsecond, so all the loads set out before any is used.
    const bool has_word = thread < (sizeof(Header) + MOST_INPUTS) / 8;
    const u64 request_word = has_word ? ((const u64*)plan.request)[thread] : 0;
    ROLLED for (u32 word = thread; word < model_words + plan.inputs; word += SETUP_THREADS) {
        const bool is_input = word >= model_words;
        const u64 bits = given[is_input ? word - model_words + sizeof model / 8 : word];
        (is_input ? (u64*)inputs - model_words : (u64*)&model)[word] = bits;
    }
    if (has_word) ((u64*)&request)[thread] = request_word;
    if (blockIdx.y == 0) fetch_odds(plan);
    ROLLED for (u32 test = thread; test < plan.tests; test += SETUP_THREADS) {
        plan.singles[(u64)blockIdx.y * plan.tests + test] = 0;
    }
    __syncthreads();

    u64 forced;
    const u32 job = request.header.first_job + blockIdx.y / plan.choices;
    const bool is_wanted =
        follow_up(request, job, forced) && blockIdx.y % plan.choices < request.header.choices;
    if (thread == 0) {
        const f64 chance = is_wanted ? choose_options(plan, model, forced, inputs) : 0;
        weight = __double2ll_rn(chance * CERTAINTY);
        plan.failures[blockIdx.y] = failure = NO_FAILURE;
        if (blockIdx.y == 0) *plan.header = request.header, *plan.budget = model.budget;
    }
    __syncthreads();
    if (thread < MOST_INPUTS) {
        if (forced >> thread & 1) inputs[thread] = -1;
        const u32 are_out = __ballot_sync(ALL_LANES, thread < plan.voidable && inputs[thread] < 0);
        if (lane_id() == 0) out[warp_id()] = are_out;
    }
    __syncthreads();
    if (thread == 0) plan.scenarios[blockIdx.y] = {both_halves(out), weight, 0};
    if (!weight) return;

    const i32 code = set_up({{plan.constants, 0, 0, 0}, memory, &failure});
    __syncthreads();
    if (code && thread == 0) note_failure(plan, 0, code);
    if (memory == prepared) return;
    ROLLED for (u32 word = thread; word < plan.prepared_bytes / 8; word += SETUP_THREADS) {
        ((u64*)prepared)[word] = ((const u64*)memory)[word];
    }
}

// Write the block's truths to the planes, and count them.
__device__ inline void keep_truths(const Plan& plan, const uint4* rows, u32 quad) {
    const u32 paths = plan.paths - quad * PATH_THREADS;
    ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += PATH_THREADS) {
        const Route route = ((const Route*)plan.routes)[test];
        if (route.row == NO_ROW) continue;
        u32 hits = 0;
        const auto kept = [&](u32 bits, u32 first) {
            const i32 left = paths - first;
            const u32 real = left >= 32 ? ~0u : left > 0 ? (1u << left) - 1 : 0;
            bits = ((bits & route.where_set) | (~bits & route.where_clear)) & real;
            hits += __popc(bits);
            return bits;
        };
        const uint4 row = rows[route.row];
        const u64 plane = (u64)blockIdx.y * plan.tests + test;
        ((uint4*)plan.planes)[plane * plan.plane_quads + quad] =
            make_uint4(kept(row.x, 0), kept(row.y, 32), kept(row.z, 64), kept(row.w, 96));
        if (hits) atomicAdd(&plan.singles[plane], hits);
    }
}

// A thread runs a path.
extern "C" __global__ void __launch_bounds__(PATH_THREADS, LEAST_BLOCKS)
    simulate(const __grid_constant__ Plan plan) {
    DYNAMIC_SHARED(shared);
    f64* const stock = (f64*)shared;
    u8* const own_constants = shared + STOCK * ROW;
    u8* const own_prepared = own_constants + STAGED_CONSTANTS;
    u8* const rows = own_prepared + STAGED_PREPARED;
    __shared__ u64 work[PATH_THREADS / 32];
    const u8* const constants = STAGED_CONSTANTS ? own_constants : plan.constants;
    const u8* prepared = plan.prepared + (u64)blockIdx.y * plan.prepared_bytes;
    u8* const columns = (u8*)plan.finals + blockIdx.y * plan.table_stride;
    const u32 first_path = *plan.first_path, start = 8 * threadIdx.x;

    stage(own_constants, plan.constants, STAGED_CONSTANTS);
    await_previous_kernel();
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(prepared));  // so that no cached load of it moves above the wait
#endif
    stage(own_prepared, prepared, STAGED_PREPARED);
    if (STAGED_PREPARED) prepared = own_prepared;
    const bool is_dropped = !plan.scenarios[blockIdx.y].weight;
    ROLLED for (u32 quad = blockIdx.x; quad < plan.plane_quads; quad += gridDim.x) {
        const bool is_over_budget = *(const volatile i64*)plan.budget < 0 && quad;
        const bool has_failed = lowest_failure(plan) <= quad * PATH_THREADS;
        await_staged();
        if (__syncthreads_or(is_dropped | is_over_budget | has_failed)) return;

        const u32 own = quad * PATH_THREADS + threadIdx.x, number = min(own, plan.paths - 1);
        const u32* keys = plan.round_keys;
        const Context context = {plan.constants, first_path + number, keys[0], keys[1]};
        u32* const truths = (u32*)rows + warp_id();
        const bool is_real = own == number;
        Path path = {plan, context, number, is_real, constants, prepared, columns, truths,
                     rows + 16 * plan.measures, stock, start, start};
        // A warp whose paths all fail never comes back to write its work.
        if (plan.reports_work) work[warp_id()] = 0;
        simulate_path(path);
        if (plan.reports_work) work[warp_id()] = sum_of_lanes(path.work);
        __syncthreads();
        if (plan.planes) keep_truths(plan, (const uint4*)rows, quad);
        const bool is_last = plan.reports_work && threadIdx.x == PATH_THREADS - 1;
        if (is_last && !spend(plan, work[0] + work[1] + work[2] + work[3])) {
            note_failure(plan, 0, STOPPED);
        }
    }
}
