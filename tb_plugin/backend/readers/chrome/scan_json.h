/* A strict JSON tokenizer. Each function returns the position after what it took, or NULL for
 * anything that it is not sure of. The text ends in a NUL byte at `end`, which no rule accepts, so
 * only the vector loads need a bounds check. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(TBTRACE_SCALAR)
#elif defined(__SSE2__) && defined(__GNUC__)
#include <emmintrin.h>
#define SCAN_SSE2
#elif defined(__ARM_NEON) && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN)
#include <arm_neon.h>
#define SCAN_NEON
#endif

#define MAX_DEPTH 64 /* deeper values go to Python, which bounds the C stack */

typedef const unsigned char *Cursor;

typedef struct {
    Cursor at; /* a string's text is without its quotes */
    uint32_t size;
    enum { ABSENT, NUMBER, PLAIN_STRING, ESCAPED_STRING, OTHER } type;
} Token;

static inline int is_space(unsigned char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
static inline int is_digit(unsigned char c) { return c >= '0' && c <= '9'; }

static inline Cursor skip_spaces(Cursor p) {
    while (*p <= ' ' && is_space(*p)) p++;
    return p;
}

/* Eight bytes, the first one lowest. */
static inline uint64_t load_word(Cursor p) {
    uint64_t word = 0;
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    for (int i = 0; i < 8; i++) word |= (uint64_t)p[i] << 8 * i;
#else
    memcpy(&word, p, sizeof word);
#endif
    return word;
}

/* The place of the lowest byte that is not 0. There must be one. */
static inline int lowest_byte(uint64_t word) {
#if defined(__GNUC__)
    return __builtin_ctzll(word) / 8;
#else
    int place = 0;
    for (; !(word & 0xFF); word >>= 8) place++;
    return place;
#endif
}

/* The next eight bytes, in which a digit has become its value. */
static inline uint64_t digit_values(Cursor p, Cursor end) {
    uint64_t word = 0;
    if (end - p >= 8) word = load_word(p);
    else
        for (int i = 0; i < end - p; i++) word |= (uint64_t)p[i] << 8 * i;
    return word ^ 0x3030303030303030u;
}

/* How many of those are digits, before the first that is none. */
static inline int count_digits(uint64_t values) {
    uint64_t others = (values | (values + 0x7676767676767676u)) & 0x8080808080808080u;
    return others ? lowest_byte(others) : 8;
}

static inline Cursor skip_digits(Cursor p, Cursor end) {
    for (int count = 8; count == 8; p += count) count = count_digits(digit_values(p, end));
    return p;
}

/* The next quote, backslash, control byte or non-ASCII byte. */
static inline Cursor skip_plain_text(Cursor p, Cursor end) {
#if defined(SCAN_SSE2)
    for (; end - p >= 16; p += 16) {
        __m128i v = _mm_loadu_si128((const __m128i *)p);
        __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(v, _mm_set1_epi8('"')),
                                     _mm_cmpeq_epi8(v, _mm_set1_epi8('\\')));
        int found = _mm_movemask_epi8(_mm_or_si128(marks, _mm_cmplt_epi8(v, _mm_set1_epi8(' '))));
        if (found) return p + __builtin_ctz((unsigned)found);
    }
#elif defined(SCAN_NEON)
    for (; end - p >= 16; p += 16) {
        int8x16_t v = vld1q_s8((const int8_t *)p);
        uint8x16_t marks = vorrq_u8(vceqq_s8(v, vdupq_n_s8('"')), vceqq_s8(v, vdupq_n_s8('\\')));
        marks = vorrq_u8(marks, vcltq_s8(v, vdupq_n_s8(' ')));
        uint8x8_t nibbles = vshrn_n_u16(vreinterpretq_u16_u8(marks), 4);
        uint64_t found = vget_lane_u64(vreinterpret_u64_u8(nibbles), 0);
        if (found) return p + __builtin_ctzll(found) / 4;
    }
#else
    (void)end;
#endif
    while (*p >= ' ' && *p < 0x80 && *p != '"' && *p != '\\') p++;
    return p;
}

static Cursor take_escape(Cursor p) {
    if (p[1] != 'u') return p[1] && strchr("\"\\/bfnrt", p[1]) ? p + 2 : NULL;
    for (int i = 2; i < 6; i++)
        if (!p[i] || !strchr("0123456789abcdefABCDEF", p[i])) return NULL;
    /* Python decides whether a surrogate has its other half. */
    return (p[2] | 0x20) == 'd' && p[3] >= '8' ? NULL : p + 6;
}

static Cursor take_utf8(Cursor p) {
    if (p[0] < 0xC2 || p[0] > 0xF4) return NULL;
    int size = p[0] < 0xE0 ? 2 : p[0] < 0xF0 ? 3 : 4;
    unsigned char low = p[0] == 0xE0 ? 0xA0 : p[0] == 0xF0 ? 0x90 : 0x80;
    unsigned char high = p[0] == 0xED ? 0x9F : p[0] == 0xF4 ? 0x8F : 0xBF;
    if (p[1] < low || p[1] > high) return NULL;
    for (int i = 2; i < size; i++)
        if ((p[i] & 0xC0) != 0x80) return NULL;
    return p + size;
}

static inline Cursor take_string(Cursor p, Cursor end, Token *token) {
    token->at = ++p;
    token->type = PLAIN_STRING;
    while (*(p = skip_plain_text(p, end)) != '"') {
        if (*p == '\\') token->type = ESCAPED_STRING;
        if (!(p = *p == '\\' ? take_escape(p) : take_utf8(p))) return NULL;
    }
    token->size = (uint32_t)(p - token->at);
    return p + 1;
}

static inline Cursor take_number(Cursor p, Cursor end) {
    p += *p == '-';
    if (!is_digit(*p)) return NULL;
    p = *p == '0' ? p + 1 : skip_digits(p, end);
    if (*p == '.') {
        if (!is_digit(*++p)) return NULL;
        p = skip_digits(p, end);
    }
    if ((*p | 0x20) != 'e') return p;
    p += 1 + (p[1] == '+' || p[1] == '-');
    return is_digit(*p) ? skip_digits(p, end) : NULL;
}

static Cursor take_word(Cursor p, const char *word) {
    for (; *word; p++, word++)
        if (*p != (unsigned char)*word) return NULL;
    return p;
}

/* Takes `"key" :` and the spaces after it. */
static inline Cursor take_key(Cursor p, Cursor end, Token *key) {
    if (*p != '"' || !(p = take_string(p, end, key))) return NULL;
    p = skip_spaces(p);
    return *p == ':' ? skip_spaces(p + 1) : NULL;
}

/* After an item of a container: moves to the next item, or stays on `closer`. */
static inline Cursor next_item(Cursor p, unsigned char closer) {
    p = skip_spaces(p);
    if (*p != ',') return *p == closer ? p : NULL;
    p = skip_spaces(p + 1);
    return *p == closer ? NULL : p;
}

static Cursor take_other(Cursor p, Cursor end, int depth);

static inline Cursor take_value(Cursor p, Cursor end, Token *token, int depth) {
    if (*p == '"') return take_string(p, end, token);
    token->at = p;
    token->type = is_digit(*p) || *p == '-' ? NUMBER : OTHER;
    p = token->type == NUMBER ? take_number(p, end) : take_other(p, end, depth);
    if (p) token->size = (uint32_t)(p - token->at);
    return p;
}

static Cursor take_other(Cursor p, Cursor end, int depth) {
    if (*p != '{' && *p != '[') return take_word(p, *p == 't' ? "true" : *p == 'f' ? "false" : "null");
    if (depth >= MAX_DEPTH) return NULL;
    unsigned char closer = *p == '{' ? '}' : ']';
    Token token;
    for (p = skip_spaces(p + 1); *p != closer;) {
        if (closer == '}' && !(p = take_key(p, end, &token))) return NULL;
        if (!(p = take_value(p, end, &token, depth + 1)) || !(p = next_item(p, closer))) return NULL;
    }
    return p + 1;
}
