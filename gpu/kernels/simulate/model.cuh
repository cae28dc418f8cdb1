// The first two kernels for a board with a model. The model's own code, which the host prints from
// the typed core, follows this file and defines `set_up` and `simulate_path`.
//
//   for s in scenarios:
//       prepared[s] = set_up(the inputs of s)
//       for p in paths: measures = simulate_path(prepared[s], p); test or store each

#include "common/philox.cuh"
#include "simulate/scenario.cuh"

constexpr u32 PATH_THREADS = 128;  // so a block fills one quad of each plane
constexpr u32 SETUP_THREADS = 256;
constexpr u32 STOCK = 16;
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

// Where a measure goes. Outlet number m is the first of measure m, and is never a column.
enum { NOWHERE, TO_A_TEST, TO_A_COLUMN };
struct Outlet {
    i64 low;   // of the test, or the bits of a double for a measure of doubles
    i64 high;  // the same, or the byte at which the column begins
    u32 kind;
    u32 test;
    u32 next;  // or 0
    u32 spare;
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

__device__ inline void note_failure(const Plan& plan, u32 path, i32 code) {
    const u64 key = code == STOPPED ? OVER_BUDGET : (u64)path << 32 | code;
    atomicMin(&plan.failures[blockIdx.y], key);
    plan.scenarios[blockIdx.y].cut_short = 1;  // which every kind of reply reports
}

// Take work from the budget, and tell whether there was enough.
__device__ inline bool spend(const Plan& plan, u64 work) {
    return (i64)atomicAdd((u64*)plan.budget, 0 - work) >= (i64)work;
}

__device__ inline u32 lowest_failure(const Plan& plan) {
    return *(const volatile u64*)&plan.failures[blockIdx.y] >> 32;
}

__device__ __forceinline__ bool holds(const Outlet& outlet, i32 value) {
    return (i32)outlet.low <= value && value <= (i32)outlet.high;
}

__device__ __forceinline__ bool holds(const Outlet& outlet, i64 value) {
    return outlet.low <= value && value <= outlet.high;
}

__device__ __forceinline__ bool holds(const Outlet& outlet, f64 value) {
    return __longlong_as_double(outlet.low) <= value && value <= __longlong_as_double(outlet.high);
}

__device__ __forceinline__ Outlet outlet_at(const Outlet* outlets, u32 number) {
    const uint4* halves = (const uint4*)(outlets + number);
    const uint4 bounds = __ldg(halves), rest = __ldg(halves + 1);
    const i64 low = bounds.x | (u64)bounds.y << 32, high = bounds.z | (u64)bounds.w << 32;
    return {low, high, rest.x, rest.y, rest.z, 0};
}

// Where one thread's measures go. A whole warp sends each together.
struct Sink {
    const Outlet* outlets;
    u32* words;  // this warp's in the scenario's first plane
    u8* columns;
    u32* hits;  // the block's, for each test
    u32 plane_words, path;
    bool is_real;  // the threads past the last path repeat it, and keep nothing

    template <typename T>
    __device__ __forceinline__ void test(const Outlet& outlet, T value) const {
        const u32 bits = __ballot_sync(ALL_LANES, is_real && holds(outlet, value));
        if (lane_id() == 0 && outlet.kind == TO_A_TEST) {
            words[outlet.test * plane_words] = bits;
            atomicAdd(&hits[outlet.test], (u32)__popc(bits));
        }
    }
};

template <typename T>
__device__ __noinline__ void send_on(Sink sink, u32 number, T value) {
    do {
        const Outlet outlet = outlet_at(sink.outlets, number);
        if (outlet.kind != TO_A_COLUMN) {
            sink.test(outlet, value);
        } else if (sink.is_real) {
            ((T*)(sink.columns + outlet.high))[sink.path] = value;
        }
        number = outlet.next;
    } while (number);
}

struct Path {
    const Plan& plan;
    Context context;
    Sink sink;
    const u8* prepared;
    u32* words;  // the stock: word n lies at [n % STOCK * PATH_THREADS]
    u32 drawn, made;
    u32 work;  // not yet taken from the budget

    // Make sure of `count` words. Lanes that branch apart use their words at different rates, so
    // when any needs a block, all that have room take one, and few lanes sit a block out.
    template <bool IS_INLINE>
    __device__ __forceinline__ void stock(u32 count) {
        while (__any_sync(__activemask(), made - drawn < count)) {
            if (made - drawn > STOCK - 4) continue;
            const uint4 block = IS_INLINE ? philox(plan.round_keys, context.path, made / 4, 0)
                                          : keyed_philox(context, made / 4, 0, 0);
            u32* place = words + made % STOCK * PATH_THREADS;
            place[0] = block.x, place[PATH_THREADS] = block.y;
            place[2 * PATH_THREADS] = block.z, place[3 * PATH_THREADS] = block.w;
            made += 4;
        }
    }

    __device__ __forceinline__ u32 draw() { return words[drawn++ % STOCK * PATH_THREADS]; }

    template <typename T>
    __device__ __forceinline__ T cell(u32 column) const {
        return ((const T*)plan.rows)[(u64)column * plan.paths + sink.path];
    }

    // A large array lies in device memory, with the threads' elements side by side.
    template <typename T>
    __device__ __forceinline__ T* array(u64 start) const {
        const u64 block = (u64)blockIdx.y * gridDim.x + blockIdx.x;
        return (T*)(plan.scratch + (block * plan.scratch_bytes + start) * PATH_THREADS) + threadIdx.x;
    }

    template <typename T>
    __device__ __forceinline__ void output(u32 measure, T value) const {
        const Outlet outlet = outlet_at(sink.outlets, measure);
        sink.test(outlet, value);
        if (outlet.next) send_on(sink, outlet.next, value);
    }

    // Tell whether the path may go on. The first always may, as its failure is the best to report.
    __device__ __forceinline__ bool report(u32 more) {
        work += sink.is_real ? more : 0;
        if (more < 1 << 18) return true;
        const bool is_within = spend(plan, work);
        work = 0;
        if (!is_within) note_failure(plan, 0, STOPPED);
        return sink.path == 0 || (is_within && lowest_failure(plan) > sink.path);
    }
};

struct Setup {
    Context context;
    u8* prepared;
    u64* failure;  // shared, for the loops whose turns are spread over the threads
};

__device__ __forceinline__ i32 set_up(const Setup& setup);
__device__ __forceinline__ i32 simulate_path(Path& path);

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
    if (thread < (sizeof(Header) + MOST_INPUTS) / 8) {
        ((u64*)&request)[thread] = ((const u64*)plan.request)[thread];
    }
    ROLLED for (u32 word = thread; word < model_words + plan.inputs; word += SETUP_THREADS) {
        const bool is_input = word >= model_words;
        const u64 bits = given[is_input ? word - model_words + sizeof model / 8 : word];
        (is_input ? (u64*)inputs - model_words : (u64*)&model)[word] = bits;
    }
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
        weight = is_wanted ? __double2ll_rn(choose_options(plan, model, forced, inputs) * CERTAINTY) : 0;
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
    ROLLED for (u32 word = thread; memory != prepared && word < plan.prepared_bytes / 8; word += SETUP_THREADS) {
        ((u64*)prepared)[word] = ((const u64*)memory)[word];
    }
}

// A thread runs a path. One that fails ends its thread, which no vote or barrier then waits for.
extern "C" __global__ void __launch_bounds__(PATH_THREADS)
    simulate(const __grid_constant__ Plan plan) {
    __shared__ u32 stock[STOCK * PATH_THREADS], hits[MOST_TESTS];
    __shared__ u64 work;
    ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += PATH_THREADS) hits[test] = 0;
    if (threadIdx.x == 0) work = 0;
    const u8* prepared = plan.prepared + (u64)blockIdx.y * plan.prepared_bytes;
    const u32 first_path = *plan.first_path;

    await_previous_kernel();
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(prepared));  // so that no cached load of it moves above the wait
#endif
    const bool is_over = lowest_failure(plan) <= blockIdx.x * PATH_THREADS ||
                         (blockIdx.x && *(const volatile i64*)plan.budget < 0);
    if (__syncthreads_or(is_over || !plan.scenarios[blockIdx.y].weight)) return;

    const u32 plane_words = 4 * plan.plane_quads;
    u32* const planes = (u32*)plan.planes + (u64)blockIdx.y * plan.tests * plane_words;
    u8* const columns = (u8*)plan.finals + blockIdx.y * plan.table_stride;
    ROLLED for (u32 quad = blockIdx.x; quad < plan.plane_quads; quad += gridDim.x) {
        const u32 own = quad * PATH_THREADS + threadIdx.x, number = min(own, plan.paths - 1);
        const Context context = {plan.constants, first_path + number, plan.round_keys[0], plan.round_keys[1]};
        const Sink sink = {(const Outlet*)plan.outlets, planes + own / 32, columns, hits, plane_words, number, own == number};
        Path path = {plan, context, sink, prepared, stock + threadIdx.x, 0, 0, 0};
        if (const i32 code = simulate_path(path)) {
            if (code != STOPPED) note_failure(plan, number, code);
            return;
        }
        if (plan.reports_work) {
            const u64 sum = sum_of_lanes(path.work);
            if (lane_id() == 0) atomicAdd(&work, sum);
        }
    }
    __syncthreads();
    ROLLED for (u32 test = threadIdx.x; test < plan.tests; test += PATH_THREADS) {
        if (hits[test]) atomicAdd(&plan.singles[(u64)blockIdx.y * plan.tests + test], hits[test]);
    }
    if (threadIdx.x == 0 && work && !spend(plan, work)) note_failure(plan, 0, STOPPED);
}
