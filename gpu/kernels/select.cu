// One block per job finds the top keys, prices those slots in full and writes the reply.
//
// If `top` fold blocks each hold a key of at least some floor, no lower key can be in the top. So
// only those blocks' keys are read, and the few above the floor are sorted. When that leaves too
// many, a radix search raises the floor to the exact last key. Keys are distinct, so the order in
// which they are gathered does not show.

#include "candidate.cuh"

constexpr u32 MOST_FOLD_BLOCKS = 256;
constexpr u32 SHORTLIST = 2048;
constexpr u32 MOST_WINNERS = 16384;
constexpr u32 ROWS_AT_ONCE = 128;

// Bitonic, highest first. `keys` has room for `count` rounded up to a power of two.
__device__ __forceinline__ void sort_keys(u64* keys, u32 count) {
    const u32 size = count <= 1 ? 1 : 1u << (32 - __clz(count - 1));
    ROLLED for (u32 place = count + threadIdx.x; place < size; place += blockDim.x) keys[place] = 0;
    __syncthreads();
    ROLLED for (u32 run = 2; run <= size; run *= 2) {
        ROLLED for (u32 gap = run / 2; gap; gap /= 2) {
            ROLLED for (u32 pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
                const u32 first = 2 * pair - (pair & (gap - 1));
                const u64 left = keys[first], right = keys[first + gap];
                if ((left < right) == !(first & run)) keys[first] = right, keys[first + gap] = left;
            }
            // Up to a gap of 32, a warp keeps to its own 64 keys.
            if (gap > 32 || (gap == 1 && run >= 64)) __syncthreads();
            else __syncwarp();
        }
    }
    __syncthreads();
}

// The keys of the fold blocks whose best keys are the first `blocks` of `bests`.
struct Source {
    const Plan& plan;
    const u64* bests;
    u32 blocks;

    template <typename Visit>
    __device__ __forceinline__ void each(Visit visit) const {
        const u64* keys = plan.keys + (u64)blockIdx.y * plan.fold_blocks * plan.fold_keys;
        ROLLED for (u32 item = threadIdx.x; item < blocks * plan.fold_keys; item += blockDim.x) {
            const u32 block = slot_of(bests[item / plan.fold_keys]) / plan.fold_chunk % plan.fold_blocks;
            visit(keys[block * plan.fold_keys + item % plan.fold_keys]);
        }
    }
};

// Returns how many keys reach `floor`, having stored up to `room` of them.
__device__ __forceinline__ u32 gather(const Source& source, u64 floor, u64* list, u32 room) {
    __shared__ u32 found;
    __syncthreads();
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    source.each([&](u64 key) {
        if (key < floor) return;
        if (const u32 place = atomicAdd(&found, 1u); place < room) list[place] = key;
    });
    __syncthreads();
    return found;
}

// A floor that exactly `wanted` keys reach, given a lower one that at least as many reach.
__device__ __forceinline__ u64 exact_floor(const Source& source, u64 floor, u32 wanted) {
    __shared__ u32 bins[256], digit, above, within;
    u64 prefix = 0;
    ROLLED for (int shift = 56; shift >= 0; shift -= 8) {
        ROLLED for (u32 bin = threadIdx.x; bin < 256; bin += blockDim.x) bins[bin] = 0;
        __syncthreads();
        source.each([&](u64 key) {
            const u64 bin = (key - prefix) >> shift;
            if (key >= max(floor, prefix) && bin < 256) atomicAdd(&bins[bin], 1u);
        });
        __syncthreads();
        ROLLED for (u32 base = 0, seen = 0; warp_id() == 0 && base < 256; base += 32) {
            const u32 bin = 255 - base - lane_id(), here = bins[bin];
            const u32 through = seen + running_sum(here);
            if (through - here < wanted && wanted <= through) {
                digit = bin, above = through - here, within = here;
            }
            seen = __shfl_sync(ALL_LANES, through, 31);
        }
        __syncthreads();
        prefix |= (u64)digit << shift;
        wanted -= above;
        if (within == wanted) break;
    }
    return max(floor, prefix);
}

__device__ __forceinline__ void write_row(const Plan& plan, const Job& job, u64 key, i64* row) {
    const u32 slot = slot_of(key), members = plan.members[slot], size = size_of(members);
    const uint2 count = ((const uint2*)plan.counts)[(u64)blockIdx.y * plan.slots + slot];
    const Standing standing = job.standing(plan, members);
    u32 chances[4];
    job.chances_of(plan, standing, members, chances);
    write_figures(plan, row, standing, chances, size, count.x, count.y, job.payout(plan, members));
    row[SLOT] = slot;
    row[SCORE] = score_of(key);
    row[STATUS] = PRICED;
    ROLLED for (u32 place = 0; place < 4; ++place) {
        row[MEMBERS + place] = place < size ? (i64)member_at(members, place) : -1;
    }
}

// Rows cross the bus in whole lines, so they are laid out in shared memory first.
__device__ __forceinline__ void write_rows(const Plan& plan, const Job& job, const u64* keys,
                                           u32 count, i64* target) {
    __shared__ i64 rows[ROWS_AT_ONCE][ROW + 1];
    const u32 at_once = min(ROWS_AT_ONCE, blockDim.x);
    ROLLED for (u32 base = 0; base < count; base += at_once) {
        const u32 batch = min(count - base, at_once);
        if (base) __syncthreads();
        if (threadIdx.x < batch) write_row(plan, job, keys[base + threadIdx.x], rows[threadIdx.x]);
        __syncthreads();
        ROLLED for (u32 item = threadIdx.x; item < batch * ROW; item += blockDim.x) {
            target[base * ROW + item] = rows[item / ROW][item % ROW];
        }
    }
}

extern "C" __global__ void __launch_bounds__(1024) select_top(const __grid_constant__ Plan plan) {
    __shared__ Job job;
    __shared__ u64 bests[MOST_FOLD_BLOCKS], shortlist[SHORTLIST];
    __shared__ u32 ranked, filled;
    i64* reply = plan.reply + (u64)blockIdx.y * (plan.reply_rows + 1) * ROW;

    await_previous_kernel();
    if (warp_id() == 1) {
        u32 my_ranked = 0, my_filled = 0;
#pragma unroll
        for (u32 base = 0; base < MOST_FOLD_BLOCKS; base += 32) {
            const u32 block = base + lane_id();
            if (block >= plan.fold_blocks) continue;
            const u64* own = plan.bests + 2 * ((u64)blockIdx.y * plan.fold_blocks + block);
            const uint4 quad = *(const uint4*)own;
            bests[block] = (u64)quad.y << 32 | quad.x;
            my_ranked += quad.z, my_filled += quad.z > 0;
        }
        my_ranked = __reduce_add_sync(ALL_LANES, my_ranked);
        my_filled = __reduce_add_sync(ALL_LANES, my_filled);
        if (lane_id() == 0) ranked = my_ranked, filled = my_filled;
    }
    job.load(plan);
    job.price_singles(plan);
    sort_keys(bests, plan.fold_blocks);

    const u32 top = min(job.header.top, ranked);
    if (warp_id() == blockDim.x / 32 - 1) {
        report_scenarios(plan, job.scenarios, reply);
        if (lane_id() == 0) reply[REPLY_RESULTS] = top, reply[REPLY_RANKED] = ranked;
    }
    if (top == 0) return;

    const Source source = {plan, bests, min(top, filled)};
    const u64 floor = top <= filled ? bests[top - 1] : 1;
    u64* list = shortlist;
    u32 count = gather(source, floor, shortlist, SHORTLIST);
    if (count > SHORTLIST) {
        if (top > SHORTLIST) list = plan.winners + (u64)blockIdx.y * MOST_WINNERS;
        count = gather(source, exact_floor(source, floor, top), list, top);
    }
    if (list == shortlist) sort_keys(shortlist, count);  // named, for shared-memory instructions
    else sort_keys(list, count);
    write_rows(plan, job, list, top, reply + ROW);
}
