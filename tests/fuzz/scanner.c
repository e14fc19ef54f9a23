/* A libFuzzer target for the C scanner alone, which is fast enough for millions of inputs a minute.
 * It looks for memory errors and undefined behaviour; readers.py looks for wrong results. */
#include <assert.h>

#include "../../tb_plugin/backend/readers/chrome/scan_args.h"

static void add_key(Scanner *s, const char *text, int is_text) {
    ArgKey *key = &s->keys[s->key_count];
    size_t size = strlen(text);
    memcpy(key->text, text, size);
    key->column = s->arg_columns++, key->is_text = is_text, key->next = s->first_key[size];
    s->first_key[size] = ++s->key_count;
}

/* Like Python's bytes, the copy ends in one NUL byte. Any read past that is an error. */
static Scanner *new_scanner(const unsigned char *data, size_t size) {
    Scanner *s = calloc(1, sizeof *s);
    unsigned char *copy = calloc(size + 1, 1);
    if (size) memcpy(copy, data, size);
    s->data = copy, s->end = copy + size;
    add_key(s, "correlation", 0), add_key(s, "External id", 0), add_key(s, "Collective name", 1);
    s->row_size = sizeof(Row) + (size_t)s->arg_columns * sizeof(int64_t);
    return s;
}

static void delete_scanner(Scanner *s) {
    free((void *)s->data);
    free_scanner(s);
}

static void check_rows(const Scanner *s) {
    size_t rows = s->rows.size / s->row_size, args = 0;
    for (size_t i = 0; i < rows; i++) {
        const Row *row = (const Row *)(s->rows.bytes + i * s->row_size);
        assert(s->data[row->offset] == '{');
        assert((size_t)row->name < s->strings.count && (size_t)row->category < s->strings.count);
        assert((size_t)row->thread < s->strings.count);
    }
    for (size_t at = 0; at < s->args.size; at++) args += !s->args.bytes[at];
    assert(args == rows);
    for (size_t at = 0; at < s->readings.size; at += sizeof(Reading))
        assert((size_t)((const Reading *)(s->readings.bytes + at))->row < rows);
}

static void pick_from(const unsigned char *block, size_t size) {
    static const int32_t wanted[] = {0, 1, 1, 2, 5, 40};
    enum { COUNT = sizeof wanted / sizeof *wanted };
    Scanner *s = new_scanner(block, size);
    int64_t *out = malloc(COUNT * (1 + (size_t)s->arg_columns) * sizeof *out);
    pick_args(s, wanted, COUNT, out);
    free(out);
    delete_scanner(s);
}

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    Scanner *s = new_scanner(data, size);
    /* Where the scanner hands an event to Python, go on from the next byte. */
    for (Cursor p = s->data; p < s->end; p++) {
        p = scan_events(s, p, s->end);
        assert(p <= s->end);
    }
    check_rows(s);
    pick_from(s->args.bytes, s->args.size);
    pick_from(data, size); /* a stored block also holds the args that Python repaired */
    delete_scanner(s);
    return 0;
}
