// What one line of a log says. Whatever is in doubt clears `ok`, and is left to the host.

#include "fit/ingest_json.cuh"

enum Field : u32 {
    RUN,
    PHASE,
    NEXT,
    BY,
    TIME,
    SHIFT,
    CREDIT,
    RETIRE,
    INPUT,
    VALUE,
    AT,
    WEIGHT,
    FIELDS
};

constexpr u32 MAX_CREDITS = 8, MAX_NAME_BYTES = 128, MAX_DEPTH = 32;

template <u64 value>
constexpr u64 CONSTANT = value;
#define WORD(text) CONSTANT<packed(text)>

__device__ inline u32 field_named(u64 key) {
    return key == WORD("run")      ? RUN
           : key == WORD("phase")  ? PHASE
           : key == WORD("next")   ? NEXT
           : key == WORD("by")     ? BY
           : key == WORD("time")   ? TIME
           : key == WORD("shift")  ? SHIFT
           : key == WORD("credit") ? CREDIT
           : key == WORD("retire") ? RETIRE
           : key == WORD("input")  ? INPUT
           : key == WORD("value")  ? VALUE
           : key == WORD("at")     ? AT
           : key == WORD("weight") ? WEIGHT
                                   : FIELDS;
}

// Whether at most one insertion, deletion, change or swap of neighbours makes them equal.
__device__ inline bool within_one_edit(u64 a, u64 b) {
    const u32 shared_bits = a == b ? 0 : (__ffsll(a ^ b) - 1) & ~7;
    a >>= shared_bits;
    b >>= shared_bits;
    const u64 swapped = (a & ~0xffffull) | (a & 255) << 8 | (a >> 8 & 255);
    return a >> 8 == b >> 8 || a >> 8 == b || a == b >> 8 || swapped == b;
}

// The optional fields that a key in lower case may be a misspelling of.
__device__ inline u32 fields_like(u64 key) {
    return u32(key == WORD("by") || key == WORD("by ") || key == WORD(" by")) << BY |
           u32(within_one_edit(key, WORD("time"))) << TIME |
           u32(within_one_edit(key, WORD("shift"))) << SHIFT |
           u32(within_one_edit(key, WORD("credit"))) << CREDIT |
           u32(within_one_edit(key, WORD("retire"))) << RETIRE;
}

// `digits / scale`, from the first 15 digits, which a double holds exactly.
struct Time {
    u32 milli;  // chooses its bucket
    u32 kept;   // what it adds to that bucket's sum
};

struct Decimal {
    u64 digits, scale;
    bool negative, cut;
};

// The tokens of a line's known fields. They are indexed at run time, so they live in local
// memory; the reader is kept apart from them, in registers.
struct Tokens {
    Token fields[FIELDS], counters[MAX_CREDITS], amounts[MAX_CREDITS];
};

struct Line : JsonReader {
    Tokens& tokens;
    u32 given = 0, resembled = 0;  // sets of fields
    u32 credits = 0;

    __device__ Line(const u8* text, u32 start, Tokens& tokens)
        : JsonReader{text, start, true}, tokens(tokens) {}

    __device__ bool has(Field field) const { return given >> field & 1; }
    __device__ Token token(Field field) const {
        return has(field) ? tokens.fields[field] : Token{};
    }
    __device__ bool is_set(Field field) const { return token(field).kind > NULL_WORD; }

    // Reads one member or element a turn, at any depth.
    __device__ void read() {
        u32 depth = 1, arrays = 0;  // a stack of bits: whether each open bracket is an array's
        bool in_credit = false;
        require(take('{'));
        while (ok && depth) {
            Token key = {};
            skip_space();
            if (!(arrays & 1)) {
                key = string();
                skip_space();
                require(take(':'));
                skip_space();
            }
            const Token member = value();
            if (depth == 1) in_credit = note_field(key, member) == CREDIT;
            else if (in_credit) note_credit(key, member);
            bool opened = member.kind >= OBJECT;
            if (opened) {
                arrays = arrays << 1 | (member.kind == ARRAY);
                require(++depth <= MAX_DEPTH);
            }
            for (; skip_space(), depth && take(arrays & 1 ? ']' : '}'); depth--, arrays >>= 1)
                opened = false;
            if (depth && !opened) require(take(','));
        }
        require(text[at] == '\n');
    }

    __device__ u32 note_field(Token key, Token member) {
        require(key.kind == TEXT);
        const u64 mask = key.length < 8 ? (1ull << 8 * key.length) - 1 : 0;
        const u64 bytes = u64(word_at(text, key.start + 4)) << 32 | word_at(text, key.start);
        const u32 field = field_named(bytes & mask);
        if (field == FIELDS) {
            resembled |= fields_like((bytes | 0x2020202020202020ull) & mask);
        } else {
            require(!(given >> field & 1));
            given |= 1 << field;
            tokens.fields[field] = member;
        }
        return field;
    }

    __device__ void note_credit(Token counter, Token amount) {
        require(credits < MAX_CREDITS);
        if (ok) {
            tokens.counters[credits] = counter;
            tokens.amounts[credits++] = amount;
        }
    }

    __device__ Token name(Token token) {
        require((token.kind == TEXT || token.kind == ESCAPED_TEXT) &&
                token.length - 1u < MAX_NAME_BYTES);
        return token;
    }

    __device__ Decimal decimal(Token token) {
        require(token.kind == INTEGER || token.kind == DECIMAL);
        Decimal read = {0, 1, text[token.start] == '-', false};
        bool in_fraction = false;
#pragma unroll 1
        for (u32 place = read.negative, kept = 0; ok && place < token.length; place++) {
            const u32 byte = text[token.start + place];
            if (byte == '.') {
                in_fraction = true;
            } else if (kept++ < 15) {
                read.digits = read.digits * 10 + (byte - '0');
                read.scale *= in_fraction ? 10 : 1;
            } else {
                read.cut = true;
            }
        }
        return read;
    }

    __device__ i32 whole_number(Token token, i32 least, i32 most) {
        const Decimal read = decimal(token);
        const u64 size = read.scale == 1 ? read.digits : read.digits / read.scale;
        const i64 number = read.negative ? -i64(size) : i64(size);
        require(!read.cut && size * read.scale == read.digits && least <= number && number <= most);
        return i32(number);
    }

    // The quotient of two exact doubles is the double nearest to the text, as on the host. When
    // digits were cut, they can only matter next to a half.
    __device__ i64 rounded(double scaled, bool cut) {
        const i64 whole = __double2ll_rn(scaled);
        const double off = scaled - double(whole);
        require(!cut || (-0.499 < off && off < 0.499));
        return whole;
    }

    // Keeps a time as fit/times.py does. Below 0.008 the host has finer buckets than these, so it
    // takes any such time that is not whole thousandths.
    __device__ Time time(Token token) {
        const Decimal read = decimal(token);
        const double scaled = double(read.digits) / double(read.scale) * 1e3;
        const i64 milli = rounded(scaled, read.cut);
        require(!read.negative && milli <= 1000ll * M);
        if (milli >= 1024) return {u32(milli), u32(milli)};
        const u32 nano = u32(rounded(scaled * 1e6, read.cut));
        require(nano >= 8 * M || nano % M == 0);
        return {nano / M, nano};
    }

    __device__ u32 digits_between(u32 count, u32 least, u32 most) {
        u32 number = 0;
#pragma unroll 1
        for (; count; count--) {
            number = number * 10 + (text[at] - '0');
            take_between('0', '9');
        }
        require(least <= number && number <= most);
        return number;
    }

    __device__ u32 after(u32 separator, u32 least, u32 most) {
        require(take(separator));
        return digits_between(2, least, most);
    }

    __device__ i64 days_since_1970() {
        const u32 year = digits_between(4, 1971, 9999), month = after('-', 1, 12);
        const bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        const u32 day = after('-', 1, month == 2 ? 28 + leap : 30 + ((month + month / 8) & 1));
        const u32 years = year - (month < 3), months = (month + 9) % 12;  // both begin in March
        return i64(years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 +
                   day) -
               719469;
    }

    // 2024-03-02, then perhaps T19:30:00, a fraction, and Z or an offset.
    __device__ u64 date_micros(Token token) {
        at = token.start;
        i64 seconds = days_since_1970() * 86400;
        u32 micros = 0;
        if (take('T') || take(' ')) {
            seconds += digits_between(2, 0, 23) * 3600;
            seconds += after(':', 0, 59) * 60;
            seconds += after(':', 0, 59);
            if (take('.')) {
                require(is_digit(text[at]));
                for (u32 unit = M / 10; unit && is_digit(text[at]); unit /= 10)
                    micros += unit * (text[at++] - '0');
            }
            if (const i64 sign = take('+') ? 1 : take('-') ? -1 : 0) {
                seconds -= sign * digits_between(2, 0, 23) * 3600;
                seconds -= sign * after(':', 0, 59) * 60;
            } else {
                take('Z');
            }
        }
        require(text[at] == '"');
        return u64(seconds) * M + micros;
    }

    __device__ u64 moment_micros(Token token) {
        if (token.kind == TEXT) return date_micros(token);
        const Decimal read = decimal(token);
        require(!read.negative && !read.cut && read.scale <= M &&
                read.digits / read.scale < 10000000000000ull);
        return read.digits * (M / read.scale);
    }

    __device__ Token input_value(Token token) {
        if (token.kind == TEXT) {
            require(word_at(text, token.start) == WORD("out\""));
        } else {
            const Decimal read = decimal(token);
            require(!read.negative && read.digits <= 100 * read.scale &&
                    token.length <= MAX_NAME_BYTES);
        }
        return token;
    }
};
