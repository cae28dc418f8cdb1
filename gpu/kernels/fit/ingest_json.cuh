// JSON tokens, read by one thread from text that ends in zero bytes.
//
// It accepts a strict subset of what the host parser accepts, and clears `ok` for the rest. No
// step passes a newline or a zero, even after a failure. A flag rather than early returns lets
// the lanes of a warp meet again after every token.

#include "common/basics.cuh"

enum Kind : u8 {
    ABSENT,
    NULL_WORD,
    FALSE_WORD,
    TRUE_WORD,
    INTEGER,
    DECIMAL,
    EXPONENTIAL,
    TEXT,
    ESCAPED_TEXT,
    OBJECT,
    ARRAY
};

struct __align__(4) Token {
    u16 start;  // of a number, or of a string's content
    u8 length;  // 255 stands for more as well
    Kind kind;
};

// Up to eight characters as a little-endian number.
__host__ __device__ constexpr u64 packed(const char* text) {
    return *text ? packed(text + 1) << 8 | u8(*text) : 0;
}

// The four bytes from `at`, wherever that is. `text` is aligned.
__device__ inline u32 word_at(const u8* text, u32 at) {
    const u32* const words = reinterpret_cast<const u32*>(text) + at / 4;
    return __funnelshift_r(words[0], words[1], at * 8);
}

__device__ inline bool is_digit(u32 byte) { return byte - '0' < 10; }

struct JsonReader {
    const u8* text;
    u32 at;
    bool ok;

    __device__ void require(bool fact) { ok &= fact; }

    __device__ bool take(u32 byte) {
        const bool found = text[at] == byte;
        at += found;
        return found;
    }

    __device__ void take_between(u32 least, u32 most) {
        const bool found = text[at] - least <= most - least;
        at += found;
        require(found);
    }

    __device__ void skip_space() {
        for (u32 byte; byte = text[at], byte == ' ' || byte == '\t' || byte == '\r';) at++;
    }

    __device__ u32 skip_digits() {
        const u32 start = at;
        while (is_digit(text[at])) at++;
        require(at > start);
        return at - start;
    }

    // Four bytes at a time, up to a quote, a backslash, a control or a byte that is not ASCII.
    // A borrow can flag a byte wrongly, but only above one that is flagged rightly.
    __device__ void skip_plain_text() {
        constexpr u32 EACH = 0x01010101;
        u32 flags;
        do {
            const u32 word = word_at(text, at);
            flags = word | (word - EACH * ' ') | ((word ^ EACH * '"') - EACH) |
                    ((word ^ EACH * '\\') - EACH);
            flags &= EACH * 0x80;
            at += flags ? __ffs(flags) / 8 - 1 : 4;
        } while (!flags);
    }

    __device__ u32 code_unit() {
        u32 unit = 0;
#pragma unroll 1
        for (u32 place = 0; place < 4; place++) {
            const u32 byte = text[at], letter = (byte | 0x20) - 'a';
            const bool is_hex = is_digit(byte) || letter < 6;
            unit = unit * 16 + (is_digit(byte) ? byte - '0' : letter + 10);
            at += is_hex;
            require(is_hex);
        }
        return unit;
    }

    // After a backslash. Surrogates must come in pairs.
    __device__ void skip_escape() {
        if (take('u')) {
            const u32 block = code_unit() >> 10;
            if (block == 0xD800 >> 10)
                require(take('\\') && take('u') && code_unit() >> 10 == 0xDC00 >> 10);
            require(block != 0xDC00 >> 10);
        } else {
            const u32 byte = text[at];
            const bool known = byte == '"' || byte == '\\' || byte == '/' || byte == 'b' ||
                               byte == 'f' || byte == 'n' || byte == 'r' || byte == 't';
            at += known;
            require(known);
        }
    }

    // Well-formed UTF-8 only: no overlong form, no surrogate and nothing past U+10FFFF.
    __device__ void skip_wide_character() {
        const u32 lead = text[at];
        take_between(0xC2, 0xF4);
        take_between(lead == 0xE0   ? 0xA0
                     : lead == 0xF0 ? 0x90
                                    : 0x80,
                     lead == 0xED   ? 0x9F
                     : lead == 0xF4 ? 0x8F
                                    : 0xBF);
        if (lead >= 0xE0) take_between(0x80, 0xBF);
        if (lead >= 0xF0) take_between(0x80, 0xBF);
    }

    __device__ Token string() {
        require(take('"'));
        const u32 start = at;
        Kind kind = TEXT;
        while (skip_plain_text(), ok && text[at] != '"') {
            if (take('\\')) {
                kind = ESCAPED_TEXT;
                skip_escape();
            } else {
                skip_wide_character();
            }
        }
        const Token token = since(start, kind);
        take('"');
        return token;
    }

    // The limits on digits keep it finite as a double.
    __device__ Token number() {
        const u32 start = at;
        Kind kind = INTEGER;
        take('-');
        if (!take('0')) require(skip_digits() <= 64);
        if (take('.')) {
            kind = DECIMAL;
            require(skip_digits() <= 60);
        }
        if (take('e') || take('E')) {
            kind = EXPONENTIAL;
            if (!take('+')) take('-');
            require(skip_digits() <= 2);
        }
        return since(start, kind);
    }

    // Of an object or an array, this reads only the opening bracket.
    __device__ Token value() {
        const u32 word = word_at(text, at), first = word & 255;
        Token token = {};
        if (first == '"') {
            token = string();
        } else if (first == '-' || is_digit(first)) {
            token = number();
        } else if (first == '{' || first == '[') {
            token.kind = first == '{' ? OBJECT : ARRAY;
            at++;
        } else {
            constexpr u32 NULL_BYTES = packed("null"), TRUE_BYTES = packed("true"),
                          FALS_BYTES = packed("fals");
            token.kind = word == NULL_BYTES   ? NULL_WORD
                         : word == TRUE_BYTES ? TRUE_WORD
                         : word == FALS_BYTES ? FALSE_WORD
                                              : ABSENT;
            at += token.kind == ABSENT ? 0 : 4;
            require(token.kind == FALSE_WORD ? take('e') : token.kind != ABSENT);
        }
        return token;
    }

    __device__ Token since(u32 start, Kind kind) const {
        return {u16(start), u8(min(at - start, 255u)), kind};
    }
};
