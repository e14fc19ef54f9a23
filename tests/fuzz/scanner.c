/* A libFuzzer target for the C scanner alone, and for its blocks of args. It looks for memory
 * errors, undefined behaviour, and events that are read otherwise when they repeat an earlier one.
 * readers.py compares the results with Python's. */
#include <assert.h>

#include "../../tb_plugin/backend/readers/chrome/scan_args.h"
#include "../../tb_plugin/backend/readers/chrome/scan_columns.h"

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

/* A NUL byte follows the block. The caller frees it. */
static unsigned char *block_of(const Scanner *s, size_t *size) {
    unsigned char *block = calloc((*size = write_block(&s->args, NULL)) + 1, 1);
    write_block(&s->args, block);
    return block;
}

static void scan_all(Scanner *s) {
    /* Where the scanner hands an event to Python, go on from the next byte. */
    for (Cursor p = s->data; p < s->end; p++) {
        p = scan_events(s, p, s->end);
        assert(p <= s->end);
    }
}

static const Row *row_of(const Scanner *s, size_t record) {
    return (const Row *)(s->rows.bytes + record * s->row_size);
}

static int is_same_string(const Scanner *a, int64_t in_a, const Scanner *b, int64_t in_b) {
    if (in_a == MISSING || in_b == MISSING) return in_a == in_b;
    assert((size_t)in_a < a->strings.count && (size_t)in_b < b->strings.count);
    const Entry *x = (Entry *)a->strings.entries.bytes + in_a, *y = (Entry *)b->strings.entries.bytes + in_b;
    return x->size == y->size &&
           !memcmp(a->strings.text.bytes + x->offset, b->strings.text.bytes + y->offset, x->size);
}

/* A row and its args must be what a scanner that knows no other event makes of its text. */
static void check_row(const Scanner *s, size_t record, Cursor args) {
    const Row *row = row_of(s, record);
    Scanner *alone = new_scanner(s->data + row->offset, (size_t)(s->end - s->data - row->offset));
    scan_events(alone, alone->data, alone->data + 1);
    const Row *right = row_of(alone, 0);
    assert(alone->records == 1 && row->record == (int32_t)record && row->phase == right->phase);
    assert(row->ts_ns == right->ts_ns && row->dur_ns == right->dur_ns && row->id == right->id);
    assert(row->args[0] == right->args[0] && row->args[1] == right->args[1]);
    assert(is_same_string(s, row->args[2], alone, right->args[2]));
    assert(is_same_string(s, row->name, alone, right->name));
    assert(is_same_string(s, row->category, alone, right->category));
    assert(is_same_string(s, row->thread, alone, right->thread));
    Event event;
    clear_event(alone, &event);
    assert(take_members(alone, alone->data + 1, &event, EVENT_ROOT));
    assert(strlen((const char *)args) == event.args.size);
    assert(!event.args.size || !memcmp(args, event.args.at, event.args.size));
    delete_scanner(alone);
}

static void check_rows(const Scanner *s, Cursor block, size_t size) {
    BlockReader reader;
    assert(open_block(&reader, block, block + size));
    memset(reader.is_followed, 1, reader.template_count);
    for (int32_t record = 0; (size_t)record < s->records; record++) {
        Buffer text = {0};
        assert(expand_records(&reader, &record, 1, &text));
        check_row(s, (size_t)record, text.bytes);
        free(text.bytes);
    }
    close_block(&reader);
    for (size_t at = 0; at < s->readings.size; at += sizeof(Reading))
        assert((size_t)((const Reading *)(s->readings.bytes + at))->record < s->records);
}

static void check_columns(const Scanner *s) {
    unsigned char is_chosen[PHASES] = {['X'] = 1, ['s'] = 1};
    size_t count = count_rows(s, is_chosen);
    int32_t *records = malloc(count * sizeof *records + 1);
    Field field = {offsetof(Row, record), sizeof *records, (unsigned char *)records};
    copy_fields(s, is_chosen, &field, 1);
    for (size_t i = 0; i < count; i++) assert(is_chosen[row_of(s, (size_t)records[i])->phase]);
    free(records);
}

/* The block may be damaged in any way. */
static void read_from(const unsigned char *block, size_t size) {
    static const int32_t wanted[] = {0, 1, 1, 5, 2, 40};
    enum { COUNT = sizeof wanted / sizeof *wanted };
    Scanner *s = new_scanner(block, size);
    int64_t *out = malloc(COUNT * (1 + (size_t)s->arg_columns) * sizeof *out);
    for (size_t count = 1; count <= COUNT; count++) {
        BlockReader reader;
        Buffer texts = {0};
        if (open_block(&reader, s->data, s->end)) pick_args(s, &reader, wanted, count, out);
        close_block(&reader);
        if (open_block(&reader, s->data, s->end)) expand_records(&reader, wanted, count, &texts);
        close_block(&reader), free(texts.bytes);
    }
    free(out);
    delete_scanner(s);
}

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    /* The input comes twice, the second time with other digits, so that its events repeat. */
    unsigned char *twice = malloc(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        int is_changed = is_digit(data[i]) && (i + size) % 3 == 0;
        twice[i] = data[i], twice[size + i] = is_changed ? (unsigned char)('0' + i % 10) : data[i];
    }
    Scanner *s = new_scanner(twice, 2 * size);
    scan_all(s);
    size_t block_size;
    unsigned char *block = block_of(s, &block_size);
    check_rows(s, block, block_size);
    check_columns(s);
    read_from(block, block_size);
    if (size > 2) block[(size_t)(data[0] << 8 | data[1]) % block_size] = data[2];
    read_from(block, block_size);
    read_from(data, size);
    free(block), free(twice);
    delete_scanner(s);
    return 0;
}
