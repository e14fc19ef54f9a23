/* Reads numbers eight digits at a time. Each function returns the position after what it took, or
 * NULL. None takes an exponent, so its caller must check what follows. */
#include "scan_json.h"

#define MAX_TIME_US 4000000000000000 /* MAX_TIME_NS in batch.py */
#define MAX_INTEGER_DIGITS 18

static inline Cursor take_digits(Cursor p, Cursor end, uint64_t *value) {
    static const uint32_t scales[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000};
    *value = 0;
    for (int count = 8; count == 8; p += count) {
        uint64_t word = digit_values(p, end);
        count = count_digits(word);
        word = word << (32 - 4 * count) << (32 - 4 * count); /* one shift of 64 is undefined */
        word = (10 * word + (word >> 8)) & 0x00FF00FF00FF00FFu;
        word = (100 * word + (word >> 16)) & 0x0000FFFF0000FFFFu;
        *value = *value * scales[count] + ((10000 * word + (word >> 32)) & 0xFFFFFFFFu);
    }
    return p;
}

/* The digits of a JSON number, before any point. */
static inline Cursor take_magnitude(Cursor p, Cursor end, uint64_t *value) {
    Cursor after = take_digits(p, end, value);
    if (after == p || after - p > MAX_INTEGER_DIGITS) return NULL;
    return (*p == '0') & (after - p > 1) ? NULL : after;
}

/* Only a short integer that `put_integer` would write in the same way. */
static inline Cursor take_integer(Cursor p, Cursor end, int64_t *value) {
    uint64_t magnitude;
    if (*p != '-') return p = take_magnitude(p, end, &magnitude), *value = (int64_t)magnitude, p;
    if (!(p = take_magnitude(p + 1, end, &magnitude)) || !magnitude) return NULL;
    return *value = -(int64_t)magnitude, p;
}

/* Decimal microseconds as nanoseconds, rounding half away from zero. */
static inline Cursor take_time(Cursor p, Cursor end, int64_t *ns) {
    int is_negative = *p == '-';
    uint64_t value;
    if (!(p = take_magnitude(p + is_negative, end, &value)) || value >= MAX_TIME_US - 1) return NULL;
    value *= 1000;
    if (*p == '.') {
        uint64_t word = digit_values(++p, end);
        int count = count_digits(word);
        if (!count) return NULL;
        word &= ~(uint64_t)0 >> (64 - 8 * count);
        value += 100 * (word & 15) + 10 * (word >> 8 & 15) + (word >> 16 & 15) + ((word >> 24 & 15) >= 5);
        p = count < 8 ? p + count : skip_digits(p, end);
    }
    return *ns = is_negative ? -(int64_t)value : (int64_t)value, p;
}

#define MAX_INTEGER_SIZE 20

/* Writes the decimal text, and returns its size. */
static inline size_t put_integer(unsigned char *out, int64_t value) {
    unsigned char text[MAX_INTEGER_SIZE], *first = text + sizeof text;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do *--first = (unsigned char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--first = '-';
    size_t size = (size_t)(text + sizeof text - first);
    memcpy(out, first, size);
    return size;
}
