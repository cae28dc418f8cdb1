// The ingest's argument, and its hash tables.
//
// A slot is one word, set once by compare-and-swap. It holds the whole key or, for a name, where
// the name stands in the text, which never changes. So no thread waits for another, no fence is
// needed, and keys are compared rather than hashes. A key's number is its slot; slot 0 means none.

#include "fit/ingest_line.cuh"

constexpr u32 SLOT_BITS = 21, MAX_PROBES = 256;

struct Counts {
    u64 names;  // their number in the high half, and the bytes of their spellings in the low
    u32 lines;
    u32 moves;
    u32 entries;
    u32 statuses;
    u32 deferred;
};

struct Sums {
    u64 kept_time;
    u32 count;
    u32 first_line_inverted;  // so that cleared memory is the start of a maximum
};

struct Entry {
    u64 kept_time;
    u32 run;
    u32 move;
    u32 bucket;
    u32 count;
    u32 first_line;
};

struct MoveRow {
    i32 phase;
    i32 by;
    i32 next;
    i32 shift;
    i32 retire;
    i32 credits[16];  // counter, amount, counter, amount
};

struct Status {
    u64 at_micros;
    u32 input;
    u32 value;
    u32 line;
};

struct Latest {
    u64 at_micros;
    u64 line_and_value;  // 0 for a name with no status
};

struct Deferred {
    u32 line;
    u32 start;
    u32 end;
};

struct Ingest {
    const u8* text;  // a newline, whole lines, and after `size` bytes, 16 zeros
    u32 size;
    u32 slots;       // of names and of entries, and the room for statuses and deferred lines
    u32 node_slots;
    u32* tile_lines;
    // Cleared before each batch:
    Counts* counts;
    u64* names;
    u64* nodes;
    u32* node_is_move;
    u64* entry_keys;
    Sums* sums;
    // A place is a number without gaps, in the lists that the host reads.
    u32* name_places;
    u32* move_places;
    Status* statuses;
    u8* spellings;   // "name","name", in order of place
    Latest* latest;
    MoveRow* moves;
    Entry* entries;
    Deferred* deferred;
};

__device__ inline u64 mixed(u64 bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ull;
    return (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9ull;
}

struct Found {
    u32 slot;  // 0 if the table is too full
    bool is_new;
};

template <typename Same>
__device__ inline Found find_or_add(u64* table, u32 slots, u32 hash, u64 word, Same is_same) {
    Found found = {0, false};
#pragma unroll 1
    for (u32 probe = 0; probe < MAX_PROBES && !found.slot; probe++) {
        const u32 slot = max((hash + probe * (probe + 1) / 2) & (slots - 1), 1u);
        u64 held = __ldcg(table + slot);
        if (!held) held = atomicCAS(table + slot, 0ull, word);
        if (!held || is_same(held)) found = {slot, !held};
    }
    return found;
}

__device__ inline Found find_or_add(u64* table, u32 slots, u64 key) {
    return find_or_add(table, slots, mixed(key) >> 32, key,
                       [key](u64 held) { return held == key; });
}

// Word `at / 4` of a name, with zeros past its end.
__device__ inline u32 name_word(const u8* text, u32 start, u32 length, u32 at) {
    return word_at(text, start + at) & (length - at < 4 ? (1u << 8 * (length - at)) - 1 : ~0u);
}

// The slot of a name as it is spelt, escapes and all. `tile` is a copy of the text from `offset`.
__device__ __noinline__ u32 name_slot(const Ingest& job, const u8* tile, u32 offset, Token name) {
    const u32 length = name.length;
    u64 hash = 0;
#pragma unroll 1
    for (u32 at = 0; at < length; at += 4)
        hash = mixed(hash + name_word(tile, name.start, length, at));
    const u32 tag = (u32(hash >> 8) & ~255u) | length;
    const u64 word = u64(tag) << 32 | (offset + name.start);
    const Found found = find_or_add(job.names, job.slots, hash >> 40, word, [&](u64 held) {
        if (held >> 32 != tag) return false;
        u32 differences = 0;
#pragma unroll 4
        for (u32 at = 0; at < length; at += 4) {
            differences |= name_word(job.text, u32(held), length, at) ^
                           name_word(tile, name.start, length, at);
        }
        return differences == 0;
    });
    if (found.is_new) {
        const u64 before = atomicAdd(&job.counts->names, (1ull << 32) + length + 3);
        job.name_places[found.slot] = before >> 32;
        job.latest[before >> 32] = {0, 0};
        u8* const spelling = job.spellings + u32(before);
        spelling[0] = spelling[length + 1] = '"';
        spelling[length + 2] = ',';
#pragma unroll 1
        for (u32 at = 0; at < length; at++) spelling[at + 1] = tile[name.start + at];
    }
    return found.slot;
}
