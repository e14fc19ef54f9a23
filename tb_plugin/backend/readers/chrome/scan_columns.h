/* Copies fields of the rows that have certain phases into columns. */
#include "scan_events.h"

#define TILE_ROWS 128 /* they stay in the first cache while each field is copied */

typedef struct {
    size_t offset, size; /* in a row. The size is 1, 4 or 8 */
    unsigned char *out;
} Field;

/* `is_chosen` has a byte for each phase. */
static size_t count_rows(const Scanner *s, const unsigned char *is_chosen) {
    size_t count = 0;
    for (int phase = 0; phase < PHASES; phase++) count += is_chosen[phase] ? s->phase_rows[phase] : 0;
    return count;
}

static inline void copy_field(Field *field, size_t size, const Cursor *rows, size_t count) {
    unsigned char *out = field->out;
    for (size_t i = 0, offset = field->offset; i < count; i++) memcpy(out + i * size, rows[i] + offset, size);
    field->out += count * size;
}

static void copy_fields(const Scanner *s, const unsigned char *is_chosen, Field *fields, size_t count) {
    Cursor rows[TILE_ROWS];
    size_t left = count_rows(s, is_chosen);
    for (size_t at = 0, used; left; left -= used) {
        for (used = 0; used < TILE_ROWS && used < left; at += s->row_size) {
            rows[used] = s->rows.bytes + at;
            used += is_chosen[((const Row *)rows[used])->phase] != 0;
        }
        for (Field *field = fields; field < fields + count; field++)
            if (field->size == 8) copy_field(field, 8, rows, used);
            else if (field->size == 4) copy_field(field, 4, rows, used);
            else copy_field(field, 1, rows, used);
    }
}
