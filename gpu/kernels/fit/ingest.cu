// Totals of a batch of JSON Lines, in four launches:
//
//   count_lines   newlines per tile of the text, which number the lines
//   parse_lines   a block copies a tile to shared memory and indexes it; a thread parses a line
//   gather        the tables become lists, and each input's latest moment is found
//   pick_latest   of the statuses at that moment, the one on the last line wins
//
// Sums, minima and maxima of integers do not depend on the order of the threads. The order of the
// lists does, and the host sorts them. A line is either counted whole or deferred to the host.

#include "fit/ingest_tables.cuh"

constexpr u32 TILE_BYTES = 32768;
constexpr u32 OVERHANG_BYTES = 4096;  // a line that runs further past its tile is deferred
constexpr u32 THREADS = 128, WARPS = THREADS / 32;
constexpr u32 TILE_VECTORS = TILE_BYTES / 16, STAGED_VECTORS = (TILE_BYTES + OVERHANG_BYTES) / 16;
constexpr u32 MARK_WORDS = TILE_BYTES / 32 / THREADS;  // per thread
constexpr u32 GATHER_SLOTS = 8;                        // per thread

static_assert(TILE_BYTES + OVERHANG_BYTES + 16 <= 65536, "a token's start has 16 bits");
static_assert(3 * SLOT_BITS <= 64 && M < 1 << 20, "a node's key is a slot and two slots' worth");

__device__ inline uint4 vector_at(const Ingest& job, u32 offset) {
    return offset < job.size ? __ldg(reinterpret_cast<const uint4*>(job.text + offset))
                             : make_uint4(0, 0, 0, 0);
}

// One bit for each byte that is a newline.
__device__ inline u32 newlines(u32 word) {
    return (__vcmpeq4(word, 0x0a0a0a0a) & 0x08040201) * 0x01010101 >> 24;
}
__device__ inline u32 newlines(uint4 bytes) {
    return newlines(bytes.x) | newlines(bytes.y) << 4 | newlines(bytes.z) << 8 |
           newlines(bytes.w) << 12;
}

struct BlockSum {
    u32 before, total;  // over the lower threads, and over all
};

__device__ inline BlockSum block_sum(u32 value) {
    __shared__ u32 warp_totals[WARPS];
    const u32 running = running_sum(value);
    if (lane_id() == 31) warp_totals[warp_id()] = running;
    __syncthreads();
    BlockSum sum = {running - value, 0};
    for (u32 warp = 0; warp < WARPS; warp++) {
        sum.before += warp < warp_id() ? warp_totals[warp] : 0;
        sum.total += warp_totals[warp];
    }
    __syncthreads();  // the compiler's wide loads may cover the caller's shared words too
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    count_lines(const __grid_constant__ Ingest job) {
    u32 count = 0;
#pragma unroll
    for (u32 turn = 0; turn < TILE_VECTORS / THREADS; turn++) {
        count += __popc(newlines(
            vector_at(job, blockIdx.x * TILE_BYTES + (turn * THREADS + threadIdx.x) * 16)));
    }
    const u32 total = block_sum(count).total;
    if (threadIdx.x == 0) job.tile_lines[blockIdx.x] = total;
}

__device__ inline u32 time_bucket(u32 time_milli) {
    const u32 dropped = max(28 - __clz(time_milli), 0);
    return 8 * dropped + (time_milli >> dropped);
}

// Counts one line whose tokens have been read. Every step does nothing once `line.ok` is false.
struct Counter {
    const Ingest& job;
    Line& line;
    u32 offset, number;

    __device__ u32 slot_of(Token token) {
        const u32 slot = line.ok ? name_slot(job, line.text, offset, token) : 0;
        line.require(slot);
        return slot;
    }

    __device__ u32 name_or_none(Field field) {
        return line.is_set(field) ? slot_of(line.name(line.token(field))) : 0;
    }

    // A move is a path in a trie, so that each key fits one word however many credits it has.
    __device__ u32 child(u32 parent, u32 name, u32 detail) {
        const u64 key = (u64(parent) << SLOT_BITS | name) << SLOT_BITS | detail;
        const u32 slot = line.ok ? find_or_add(job.nodes, job.node_slots, key).slot : 0;
        line.require(slot);
        return slot;
    }

    __device__ u32 read_move(MoveRow& row) {
        const Kind retire = line.token(RETIRE).kind;
        line.require(line.has(NEXT) && !line.has(WEIGHT) && !(line.resembled & ~line.given));
        line.require(!line.is_set(CREDIT) || line.token(CREDIT).kind == OBJECT);
        line.require(retire <= FALSE_WORD || (retire == TRUE_WORD && line.is_set(BY)));
        row.phase = slot_of(line.name(line.token(PHASE)));
        row.by = name_or_none(BY);
        row.next = name_or_none(NEXT);
        row.shift = line.is_set(SHIFT) ? line.whole_number(line.token(SHIFT), -10000, 10000) : 0;
        row.retire = retire == TRUE_WORD;
        u32 node =
            child(child(0, row.phase, row.next), row.by, 2 * (row.shift + 10000) + row.retire);
#pragma unroll 1
        for (u32 credit = 0; credit < line.credits; credit++) {
            const i32 counter = slot_of(line.name(line.tokens.counters[credit]));
            const i32 amount = line.whole_number(line.tokens.amounts[credit], 0, M);
#pragma unroll 1
            for (u32 earlier = 0; earlier < credit; earlier++)
                line.require(row.credits[2 * earlier] != counter);
            row.credits[2 * credit] = counter;
            row.credits[2 * credit + 1] = amount;
            node = child(node, counter, amount);
        }
        return node;
    }

    __device__ void count_move() {
        MoveRow row = {};
        const u32 node = read_move(row);
        const Time time = line.is_set(TIME) ? line.time(line.token(TIME)) : Time{0, 0};
        const Token run = line.token(RUN);
        const bool is_numbered =
            run.kind == INTEGER && run.length <= 18 && line.text[run.start] != '-';
        const u64 run_slot = slot_of(is_numbered ? run : line.name(run));
        const u64 key = (run_slot << SLOT_BITS | node) << 8 | time_bucket(time.milli);
        const Found entry = line.ok ? find_or_add(job.entry_keys, job.slots, key) : Found{0, false};
        line.require(entry.slot);
        if (line.ok) {
            Sums& sums = job.sums[entry.slot];
            atomicAdd(&sums.kept_time, u64(time.kept));
            atomicAdd(&sums.count, 1u);
            atomicMax(&sums.first_line_inverted, ~number);
        }
        if (entry.is_new && !__ldcg(job.node_is_move + node) &&
            !atomicExch(job.node_is_move + node, 1u)) {
            const u32 place = atomicAdd(&job.counts->moves, 1u);
            job.move_places[node] = place;
            job.moves[place] = row;
        }
    }

    __device__ void count_status() {
        line.require(!line.has(PHASE) && !line.has(CREDIT));
        const u64 at_micros = line.moment_micros(line.token(AT));
        const u32 input = slot_of(line.name(line.token(INPUT)));
        const u32 value = slot_of(line.input_value(line.token(VALUE)));
        if (line.ok) {
            const u32 place = atomicAdd(&job.counts->statuses, 1u);
            line.require(place < job.slots);
            if (line.ok) job.statuses[place] = {at_micros, input, value, number};
        }
    }
};

__device__ inline void parse_line(const Ingest& job, const u8* tile, u32 offset, u32 start,
                                  u32 number) {
    Tokens tokens;
    Line line(tile, start, tokens);
    line.skip_space();
    if (tile[line.at] == '\n') return;
    line.read();
    Counter counter = {job, line, offset, number};
    if (line.ok && line.has(INPUT)) counter.count_status();
    else if (line.ok) counter.count_move();
    if (line.ok) return;

    const u32 place = atomicAdd(&job.counts->deferred, 1u);
    u32 end = offset + start;
    while (job.text[end] != '\n') end++;  // the text ends with one
    if (place < job.slots) job.deferred[place] = {number, offset + start, end};
}

// Where newline number `rank` of the tile is. `before` counts those ahead of each thread's marks.
__device__ inline u32 find_newline(const u32* marks, const u32* before, u32 rank) {
    u32 thread = 0;
    for (u32 step = THREADS / 2; step; step /= 2)
        thread += before[thread + step] <= rank ? step : 0;
    rank -= before[thread];
    u32 word = thread * MARK_WORDS;
    for (; u32(__popc(marks[word])) <= rank; word++) rank -= __popc(marks[word]);
    u32 bits = marks[word];
    for (; rank; rank--) bits &= bits - 1;
    return word * 32 + __ffs(bits) - 1;
}

// A block has the lines that follow the newlines of its tile. Lines count from 0.
extern "C" __global__ void __launch_bounds__(THREADS, 5)
    parse_lines(const __grid_constant__ Ingest job) {
    __shared__ uint4 tile[STAGED_VECTORS + 1];
    __shared__ __align__(4) u8 mark_bytes[TILE_BYTES / 8];
    __shared__ u32 before[THREADS];
    const u32 offset = blockIdx.x * TILE_BYTES;
#pragma unroll 9
    for (u32 turn = 0; turn < STAGED_VECTORS / THREADS; turn++) {
        const u32 vector = turn * THREADS + threadIdx.x;
        const uint4 bytes = vector_at(job, offset + vector * 16);
        tile[vector] = bytes;
        if (vector < TILE_VECTORS) reinterpret_cast<u16*>(mark_bytes)[vector] = newlines(bytes);
    }
    if (threadIdx.x == 0) tile[STAGED_VECTORS] = make_uint4(0, 0, 0, 0);

    u32 earlier = 0, own = 0;
    for (u32 other = threadIdx.x; other < blockIdx.x; other += THREADS)
        earlier += job.tile_lines[other];
    const u32 first_line = block_sum(earlier).total;  // its barriers also publish the tile
    const u32* const marks = reinterpret_cast<const u32*>(mark_bytes);
    for (u32 word = 0; word < MARK_WORDS; word++)
        own += __popc(marks[threadIdx.x * MARK_WORDS + word]);
    const BlockSum found = block_sum(own);
    before[threadIdx.x] = found.before;
    __syncthreads();

    const bool is_last = blockIdx.x == gridDim.x - 1;
    const u32 lines = found.total - is_last;  // nothing follows the last newline
    if (is_last && threadIdx.x == 0) job.counts->lines = first_line + lines;
    for (u32 base = 0; base < lines; base += THREADS) {
        const u32 rank = base + threadIdx.x;
        if (rank < lines) {
            const u32 start = find_newline(marks, before, rank) + 1;
            parse_line(job, reinterpret_cast<const u8*>(tile), offset, start, first_line + rank);
        }
        __syncwarp();
    }
}

__device__ inline void gather_entries(const Ingest& job) {
    __shared__ u32 block_start;
    const u32 first = blockIdx.x * THREADS * GATHER_SLOTS + threadIdx.x;
    u64 keys[GATHER_SLOTS];
    u32 own = 0;
#pragma unroll
    for (u32 turn = 0; turn < GATHER_SLOTS; turn++) {
        const u32 slot = first + turn * THREADS;
        keys[turn] = slot < job.slots ? job.entry_keys[slot] : 0;
        own += keys[turn] != 0;
    }
    const BlockSum found = block_sum(own);
    if (threadIdx.x == 0) block_start = atomicAdd(&job.counts->entries, found.total);
    __syncthreads();
    Entry* entry = job.entries + block_start + found.before;
#pragma unroll
    for (u32 turn = 0; turn < GATHER_SLOTS; turn++) {
        if (const u64 key = keys[turn]) {
            const Sums sums = job.sums[first + turn * THREADS];
            const u32 run = job.name_places[key >> (SLOT_BITS + 8)];
            const u32 move = job.move_places[key >> 8 & ((1 << SLOT_BITS) - 1)];
            *entry++ = {sums.kept_time, run, move, u32(key & 255), sums.count,
                        ~sums.first_line_inverted};
        }
    }
}

template <typename Work>
__device__ inline void for_each(u32 count, Work work) {
    for (u32 index = blockIdx.x * THREADS + threadIdx.x; index < count;
         index += gridDim.x * THREADS)
        work(index);
}

extern "C" __global__ void __launch_bounds__(THREADS) gather(const __grid_constant__ Ingest job) {
    gather_entries(job);
    for_each(job.counts->moves * (3 + MAX_CREDITS), [&](u32 index) {
        MoveRow& row = job.moves[index / (3 + MAX_CREDITS)];
        const u32 which = index % (3 + MAX_CREDITS);
        i32& name = which == 0   ? row.phase
                    : which == 1 ? row.by
                    : which == 2 ? row.next
                                 : row.credits[2 * (which - 3)];
        name = name ? i32(job.name_places[name]) : -1;
    });
    for_each(min(job.counts->statuses, job.slots), [&](u32 index) {
        const Status status = job.statuses[index];
        atomicMax(&job.latest[job.name_places[status.input]].at_micros, status.at_micros);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS)
    pick_latest(const __grid_constant__ Ingest job) {
    for_each(min(job.counts->statuses, job.slots), [&](u32 index) {
        const Status status = job.statuses[index];
        Latest& latest = job.latest[job.name_places[status.input]];
        if (status.at_micros == latest.at_micros) {
            atomicMax(&latest.line_and_value,
                      u64(status.line + 1) << 32 | job.name_places[status.value]);
        }
    });
}
