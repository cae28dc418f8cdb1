// One block per job finds the top keys, and writes those slots' rows as the reply.
//
// If `top` fold blocks each hold a key of at least some floor, no lower key can be in the top. So
// only those blocks' keys are read, and the few above the floor are sorted. When that leaves too
// many, a radix search raises the floor to the exact last key. Keys are distinct, so the order in
// which they are gathered does not show.

#include "price/refund.cuh"

constexpr u32 MOST_FOLD_BLOCKS = 256;
constexpr u32 MOST_PLACED = 256;
constexpr u32 SHORT_TOP = 16;
constexpr u32 SHORTLIST = 2048;
constexpr u32 MOST_WINNERS = 16384;
constexpr u32 ROWS_AT_ONCE = 64;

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

// Each warp counts the keys above some of them: quicker than sorting when there are few. Keys of 0
// are left out.
template <u32 MOST>
__device__ __forceinline__ void place_keys(const u64* keys, u32 count, u64* sorted) {
    u64 held[MOST / 32];
#pragma unroll
    for (u32 each = 0; each < MOST / 32; ++each) {
        held[each] = 32 * each + lane_id() < count ? keys[32 * each + lane_id()] : 0;
    }
#pragma unroll 2
    for (u32 place = warp_id(); place < count; place += blockDim.x / 32) {
        const u64 key = keys[place];
        u32 above = 0;
#pragma unroll
        for (const u64 other : held) above += other > key;
        above = __reduce_add_sync(ALL_LANES, above);
        if (lane_id() == 0 && key) sorted[above] = key;
    }
    __syncthreads();
}

// The `top`th best of the blocks' best keys, or 1 if there are not so many. For a short top, the
// bests of 32 groups of blocks give nearly as high a floor. `spare` must start with a 1 per block.
__device__ __forceinline__ u64 find_floor(const Plan& plan, const u64* bests, u32 top, u64* spare) {
    if (top > plan.fold_blocks) return 1;
    if (top > SHORT_TOP) {
        place_keys<MOST_FOLD_BLOCKS>(bests, plan.fold_blocks, spare);
        return spare[top - 1];
    }
    u64 own = 0;
    ROLLED for (u32 block = lane_id(); block < plan.fold_blocks; block += 32) {
        own = max(own, bests[block]);
    }
    ROLLED for (u32 group = warp_id(); group < 32; group += blockDim.x / 32) {
        const u64 key = __shfl_sync(ALL_LANES, own, group);
        const u32 above = __popc(__ballot_sync(ALL_LANES, own > key));
        if (lane_id() == 0 && key) spare[above] = key;
    }
    __syncthreads();
    return spare[top - 1];
}

// The keys of some of the fold blocks.
struct Source {
    const Plan& plan;
    const u32* blocks;
    u32 count;

    template <typename Visit>
    __device__ __forceinline__ void each(Visit visit) const {
        const u32 bits = plan.fold_key_bits, items = count << bits;
        const u64* keys = plan.keys + ((u64)blockIdx.y * plan.fold_blocks << bits);
        ROLLED for (u32 first = threadIdx.x; first < items; first += 4 * blockDim.x) {
            u64 loaded[4];
#pragma unroll
            for (u32 turn = 0; turn < 4; ++turn) {
                const u32 item = first + turn * blockDim.x, own = item & ((1u << bits) - 1);
                const bool is_key = item < items && own < plan.fold_keys;
                loaded[turn] = is_key ? keys[(blocks[item >> bits] << bits) + own] : 0;
            }
#pragma unroll
            for (u32 turn = 0; turn < 4; ++turn) visit(loaded[turn]);
        }
    }
};

// Count in `found` the keys that reach `floor`, and store up to `room` of them.
__device__ __forceinline__ void gather(const Source& source, u64 floor, u64* list, u32 room,
                                       u32& found) {
    source.each([&](u64 key) {
        if (key < floor) return;
        if (const u32 place = atomicAdd(&found, 1u); place < room) list[place] = key;
    });
    __syncthreads();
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

constexpr u32 PARTS = 4;

// Together the parts fill a row. Each waits on loads of its own, so each gets a warp.
template <bool WEIGHTED>
__device__ __forceinline__ void write_part(const Plan& plan, const Job& job, u64 key, u32 part,
                                           i64* row) {
    const u32 slot = slot_of(key);
    if (WEIGHTED && part < 2) {
        if (part) return;
        const i64* figures = (const i64*)(plan.weighed + slot);  // the bits of its doubles
        row[SLOT] = slot, row[GRADE] = key >> SLOT_BITS, row[STATUS] = PRICED;
        row[MASS] = figures[0], row[STANDING] = figures[1], row[WHOLE] = figures[2];
        row[INDEPENDENT] = figures[3], row[REFUND] = figures[4], row[HITS] = figures[5];
        return;
    }
    if (part == 0) {
        const Count count = plan.counts[(u64)blockIdx.y * plan.slots + slot];
        row[SLOT] = slot, row[GRADE] = key >> SLOT_BITS, row[STATUS] = PRICED, row[REFUND] = 0;
        row[HITS] = count.hits, row[MASS] = count.mass, row[WHOLE] = job.mass;
        return;
    }
    const u32 members = plan.members[slot];
    if (part == 1) {
        const Standing standing = job.standing(plan, members);
        row[STANDING] = standing.mass;
        row[INDEPENDENT] = __double_as_longlong(job.independent(plan, standing, members));
    } else if (part == 2) {
        row[PAYOUT] = __double_as_longlong(job.payout(plan, members));
    } else {
#pragma unroll
        for (u32 place = 0; place < 4; ++place) {
            row[MEMBERS + place] = place < size_of(members) ? (i64)member_at(members, place) : -1;
        }
    }
}

// Rows cross the bus in whole lines, so they are laid out in shared memory first.
template <bool REFUNDS, bool WEIGHTED>
__device__ __forceinline__ void write_rows(const Plan& plan, const Job& job, const u64* keys,
                                           u32 count, i64* target) {
    __shared__ i64 rows[ROWS_AT_ONCE][ROW + 1];
    const u32 at_once = min(ROWS_AT_ONCE, blockDim.x / PARTS);
    const u32 own = warp_id() / PARTS * 32 + lane_id();
    ROLLED for (u32 base = 0; base < count; base += at_once) {
        const u32 batch = min(count - base, at_once);
        if (base) __syncthreads();
        const u32 part = warp_id() % PARTS;
        if (own < batch) write_part<WEIGHTED>(plan, job, keys[base + own], part, rows[own]);
        __syncthreads();
        ROLLED for (u32 row = warp_id(); REFUNDS && row < batch; row += blockDim.x / 32) {
            const f64 refund = refund_of(plan, job, plan.members[rows[row][SLOT]], 32);
            if (lane_id() == 0) rows[row][REFUND] = __double_as_longlong(refund);
        }
        if (REFUNDS) __syncthreads();
        ROLLED for (u32 item = threadIdx.x; item < batch * ROW; item += blockDim.x) {
            target[base * ROW + item] = rows[item / ROW][item % ROW];
        }
    }
}

// Called by the whole block. The host sees this sooner than it sees the graph end.
__device__ __forceinline__ void announce(i64* reply) {
    __syncthreads();
    if (threadIdx.x != 0) return;
#ifdef __CUDA_ARCH__
    asm volatile("st.release.sys.u64 [%0], 1;" ::"l"(reply + REPLY_DONE) : "memory");
#else
    reply[REPLY_DONE] = 1;
#endif
}

// The block is a multiple of 128 threads, and has one for each fold block.
template <bool REFUNDS, bool WEIGHTED = false>
__device__ __forceinline__ void select_slots(const Plan& plan, const Job& job) {
    __shared__ u64 bests[MOST_FOLD_BLOCKS], spare[MOST_PLACED], shortlist[SHORTLIST];
    __shared__ u32 blocks[MOST_FOLD_BLOCKS], ranked, chosen, found, found_again;
    i64* reply = plan.reply + (u64)blockIdx.y * (plan.reply_rows + 1) * ROW;
    if (threadIdx.x == 0) ranked = 0, chosen = 0, found = 0, found_again = 0;
    __syncthreads();
    const bool is_block = threadIdx.x < plan.fold_blocks;
    const uint4* summaries = (const uint4*)plan.bests + (u64)blockIdx.y * plan.fold_blocks;
    const uint4 summary = is_block ? summaries[threadIdx.x] : make_uint4(0, 0, 0, 0);
    if (warp_id() == blockDim.x / 32 - 1) {
        report_scenarios(plan, plan.scenarios + Job::first(plan), reply);
    }
    const u64 best = (u64)summary.y << 32 | summary.x;
    if (is_block) bests[threadIdx.x] = best, spare[threadIdx.x] = 1;
    const u32 some = __reduce_add_sync(ALL_LANES, summary.z);
    if (lane_id() == 0 && some) atomicAdd(&ranked, some);
    __syncthreads();

    const u32 top = min(job.header.top, ranked);
    if (threadIdx.x == blockDim.x - 1) reply[REPLY_RESULTS] = top, reply[REPLY_RANKED] = ranked;
    if (top == 0) return announce(reply);
    const u64 floor = find_floor(plan, bests, top, spare);
    if (best >= floor) blocks[atomicAdd(&chosen, 1u)] = threadIdx.x;
    __syncthreads();

    const Source source = {plan, blocks, chosen};
    gather(source, floor, shortlist, SHORTLIST, found);
    u64* list = shortlist;
    u32 count = found;
    if (count > SHORTLIST) {
        if (top > SHORTLIST) list = plan.winners + (u64)blockIdx.y * MOST_WINNERS;
        gather(source, exact_floor(source, floor, top), list, top, found_again);
        count = top;
    }
    if (count <= 64) place_keys<64>(shortlist, count, list = spare);
    else if (count <= MOST_PLACED) place_keys<MOST_PLACED>(shortlist, count, list = spare);
    else if (list == shortlist) sort_keys(shortlist, count);  // named, for shared-memory loads
    else sort_keys(list, count);
    write_rows<REFUNDS, WEIGHTED>(plan, job, list, top, reply + ROW);
    announce(reply);
}
