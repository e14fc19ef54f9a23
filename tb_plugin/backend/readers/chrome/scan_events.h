/* Turns well-formed trace events into rows. batch.py describes the rows, and python_reader.py is
 * the oracle: an event is either taken just as that reader would take it, or left to it. */
#pragma once

#include "scan_memory.h"
#include "scan_numbers.h"

#include "scan_args_block.h"
#include "scan_layouts.h"
#include "scan_repeats.h"

#define MISSING INT64_MIN
#define PREFETCH_BYTES 2048
#define PHASES 128
#define MAX_ARG_KEYS 64
#define MAX_KEY_SIZE 48

typedef struct {
    int64_t ts_ns, dur_ns, id;
    int32_t offset, name, category, thread, record;
    uint8_t phase;
    int64_t args[];
} Row;

typedef struct {
    int32_t record, series;
    char number[32]; /* numpy converts it: strtod follows the locale */
} Reading;

typedef struct {
    char text[MAX_KEY_SIZE];
    int column, is_text;
    int next; /* the next key of the same size, plus 1 */
} ArgKey;

typedef struct {
    Cursor data, end;
    ArgKey keys[MAX_ARG_KEYS];
    int first_key[MAX_KEY_SIZE]; /* by size, plus 1 */
    int key_count, arg_columns;
    uint64_t found_args; /* a bit for each column that some row has */
    size_t row_size, records, phase_rows[PHASES];
    Buffer rows, readings, originals, draft;
    Strings strings;
    BlockWriter args;
    Repeats repeats;
    Layouts layouts;
    Token last_pid, last_tid; /* of the event before, which most events repeat */
    int32_t last_thread;      /* their string, plus 1 */
} Scanner;

typedef struct {
    Token numbers[MAX_HOLES]; /* the first that are members of the args */
    int number_count;
    Token phase, category, name, pid, tid, ts, dur, id, args, wanted[MAX_ARG_KEYS];
} Event;

/* The first event of a leaf. Its repeats copy its row, but for the fields that have a slot. */
typedef struct {
    uint32_t row;
    int32_t args_template;
    uint8_t id_slot, arg_slots[MAX_ARG_KEYS];
} Original;

static inline void clear_event(const Scanner *s, Event *event) {
    size_t first = offsetof(Event, number_count);
    memset((char *)event + first, 0, offsetof(Event, wanted) - first + (size_t)s->key_count * sizeof(Token));
}

static void free_scanner(Scanner *s) {
    free(s->rows.bytes), free(s->readings.bytes), free(s->originals.bytes), free(s->draft.bytes);
    free_strings(&s->strings), free_writer(&s->args), free_repeats(&s->repeats);
    free(s);
}

/* What a key means: where its token lies in an Event, or else one of these. */
enum { IGNORED_KEY = -1, NO_MORE_KEYS = -2 };

#define KEY_IS(word) (key->size == sizeof word - 1 && !memcmp(key->at, word, sizeof word - 1))
#define PLACE_OF(field) ((int)offsetof(Event, field))

static int field_of(const Token *key) {
    return KEY_IS("ph")     ? PLACE_OF(phase)
           : KEY_IS("ts")   ? PLACE_OF(ts)
           : KEY_IS("id")   ? PLACE_OF(id)
           : KEY_IS("cat")  ? PLACE_OF(category)
           : KEY_IS("pid")  ? PLACE_OF(pid)
           : KEY_IS("tid")  ? PLACE_OF(tid)
           : KEY_IS("dur")  ? PLACE_OF(dur)
           : KEY_IS("name") ? PLACE_OF(name)
           : KEY_IS("args") ? PLACE_OF(args)
                            : IGNORED_KEY;
}

static int wanted_of(const Scanner *s, const Token *key) {
    for (int i = key->size < MAX_KEY_SIZE ? s->first_key[key->size] : 0; i; i = s->keys[i - 1].next)
        if (!memcmp(s->keys[i - 1].text, key->at, key->size))
            return PLACE_OF(wanted) + (i - 1) * (int)sizeof(Token);
    return IGNORED_KEY;
}

/* From after an opening brace or a value, to the next value or past the closing brace. */
static Cursor take_new_joint(Scanner *s, Cursor start, int root, Joint **at, int *meaning) {
    Token key;
    Cursor p = *at == &s->layouts.joints[root] ? skip_spaces(start) : next_item(start, '}');
    if (!p) return NULL;
    if (*p == '}') *meaning = NO_MORE_KEYS, p++;
    else if (!(p = take_key(p, s->end, &key)) || key.type == ESCAPED_STRING) return NULL;
    else *meaning = root == EVENT_ROOT ? field_of(&key) : wanted_of(s, &key);
    *at = learn_joint(&s->layouts, *at, start, (size_t)(p - start), *meaning);
    return p;
}

static inline Cursor take_args(Scanner *s, Cursor p, Event *event);

/* An event or its args, from after the opening brace. */
static inline Cursor take_members(Scanner *s, Cursor p, Event *event, int root) {
    Token ignored;
    for (Joint *at = &s->layouts.joints[root];;) {
        Joint *known = find_joint(&s->layouts, at, p, s->end);
        int meaning;
        if (known) at = known, meaning = known->meaning, p += known->size;
        else if (!(p = take_new_joint(s, p, root, &at, &meaning))) return NULL;
        if (meaning == NO_MORE_KEYS) return p;
        p = skip_spaces(p);
        Token *token = meaning == IGNORED_KEY ? &ignored : (Token *)((char *)event + meaning);
        if (root == EVENT_ROOT && token == &event->args) p = take_args(s, p, event);
        else p = take_value(p, s->end, token, root == EVENT_ROOT ? 1 : 2);
        if (!p) return NULL;
        if (root == ARGS_ROOT && token->type == NUMBER && event->number_count < MAX_HOLES)
            event->numbers[event->number_count++] = *token;
    }
}

static inline Cursor take_args(Scanner *s, Cursor p, Event *event) {
    if (*p != '{' || event->args.type != ABSENT) return NULL;
    Cursor after = take_members(s, p + 1, event, ARGS_ROOT);
    if (after) event->args = (Token){p, (uint32_t)(after - p), OTHER};
    return after;
}

static inline int read_time(const Scanner *s, const Token *token, int64_t *ns) {
    *ns = MISSING;
    return token->type == ABSENT || take_time(token->at, s->end, ns) == token->at + token->size;
}

/* A short integer is itself. Any other text becomes its FNV-1a hash, above all short integers. */
static inline int read_id(const Token *token, int64_t *id) {
    *id = MISSING;
    if (token->type != NUMBER && token->type != PLAIN_STRING) return token->type != ESCAPED_STRING;
    Cursor p = token->at + (*token->at == '-'), digits = p, end = token->at + token->size;
    int64_t value = 0;
    for (; is_digit(*p) && p - digits < 18; p++) value = 10 * value + (*p - '0');
    if (p == end && p > digits) return *id = *token->at == '-' ? -value : value, 1;
    uint64_t hash = 0xCBF29CE484222325u;
    for (p = token->at; p < end; p++) hash = (hash ^ *p) * 0x100000001B3u;
    return *id = (int64_t)(hash >> 2 | (uint64_t)1 << 62), 1;
}

static inline int32_t read_text(Scanner *s, const Token *token) {
    if (token->type == ABSENT) return intern(&s->strings, s->data, 0);
    return token->type == OTHER ? -1 : intern(&s->strings, token->at, token->size);
}

static inline int is_same_token(const Token *a, const Token *b) {
    return a->size == b->size && (!a->size || !memcmp(a->at, b->at, a->size));
}

/* The pid and the tid as one string, with a NUL byte between them. */
static inline int32_t read_thread(Scanner *s, const Token *pid, const Token *tid) {
    if (pid->type >= ESCAPED_STRING || tid->type >= ESCAPED_STRING) return -1;
    if (s->last_thread && is_same_token(pid, &s->last_pid) && is_same_token(tid, &s->last_tid))
        return s->last_thread - 1;
    unsigned char *key = reserve(&s->draft, pid->size + 1 + tid->size);
    if (!key) return -1;
    if (pid->size) memcpy(key, pid->at, pid->size);
    key[pid->size] = 0;
    if (tid->size) memcpy(key + pid->size + 1, tid->at, tid->size);
    s->last_pid = *pid, s->last_tid = *tid;
    return (s->last_thread = 1 + intern(&s->strings, key, pid->size + 1 + tid->size)) - 1;
}

static inline int read_wanted(Scanner *s, const Event *event, Row *row) {
    for (int i = 0; i < s->arg_columns; i++) row->args[i] = MISSING;
    for (int i = 0; i < s->key_count; i++) {
        const Token *token = &event->wanted[i];
        int64_t *value = &row->args[s->keys[i].column];
        if (token->type == ABSENT || token->type == OTHER) continue;
        if (s->keys[i].is_text ? (*value = read_text(s, token)) < 0 : !read_id(token, value)) return 0;
    }
    return 1;
}

/* One reading for each member of a counter's args, which take_args has checked. */
static int add_readings(Scanner *s, const Token *args) {
    size_t first = s->readings.size;
    Token key = {0}, value = {0};
    if (args->type == ABSENT) return 0;
    for (Cursor p = skip_spaces(args->at + 1); *p != '}'; p = next_item(p, '}')) {
        p = take_value(take_key(p, s->end, &key), s->end, &value, 2);
        Reading *reading = (Reading *)reserve(&s->readings, sizeof *reading);
        int32_t series = intern(&s->strings, key.at, key.size);
        int usable = reading && series >= 0 && value.type == NUMBER &&
                     value.size <= sizeof reading->number && s->readings.size - first < 64 * sizeof *reading;
        for (size_t at = first; usable && at < s->readings.size; at += sizeof *reading)
            usable = ((Reading *)(s->readings.bytes + at))->series != series;
        if (!usable) return s->readings.size = first, 0;
        *reading = (Reading){(int32_t)s->records, series, {0}};
        memcpy(reading->number, value.at, value.size);
        s->readings.size += sizeof *reading;
    }
    return s->readings.size > first;
}

/* Room for one more row and its args, so that commit_row cannot fail. */
static inline Row *reserve_row(Scanner *s) {
    return reserve_record(&s->args) ? (Row *)reserve(&s->rows, s->row_size) : NULL;
}

static inline void commit_row(Scanner *s, Row *row, int32_t args_template, const int64_t *values) {
    add_record(&s->args, args_template, values);
    row->record = (int32_t)s->records++, s->phase_rows[row->phase]++, s->rows.size += s->row_size;
}

static void note_args(Scanner *s, const Row *row) {
    for (int i = 0; i < s->arg_columns; i++) s->found_args |= (uint64_t)(row->args[i] != MISSING) << i;
}

/* The numbers in which an event's repeats may differ from it, by slot. Others are ABSENT. */
typedef struct {
    Token tokens[SLOTS];
    int64_t values[SLOTS];
    int count;
} Slots;

static inline int is_integer(const Scanner *s, const Token *token, int64_t *value) {
    return token->type != ABSENT && take_integer(token->at, s->end, value) == token->at + token->size;
}

static void find_slots(const Scanner *s, const Event *event, Slots *slots) {
    slots->tokens[TS_SLOT] = event->ts, slots->tokens[DUR_SLOT] = event->dur;
    slots->tokens[ID_SLOT] = is_integer(s, &event->id, &slots->values[ID_SLOT]) ? event->id : (Token){0};
    slots->count = FIRST_HOLE;
    for (int i = 0; i < event->number_count; i++)
        if (is_integer(s, &event->numbers[i], &slots->values[slots->count]))
            slots->tokens[slots->count++] = event->numbers[i];
}

/* The number of the template that has a hole for each of `holes` in the text, or -1. */
static int32_t add_template(Scanner *s, Cursor text, size_t size, const Token *holes, size_t count) {
    unsigned char *draft = reserve(&s->draft, size + 1), *out = draft;
    uint32_t offsets[MAX_HOLES];
    Cursor from = text;
    if (!draft) return -1;
    for (size_t i = 0; i < count; from = holes[i].at + holes[i].size, i++) {
        memcpy(out, from, (size_t)(holes[i].at - from));
        out += holes[i].at - from;
        offsets[i] = (uint32_t)(out - draft), *out++ = '0';
    }
    if (size) memcpy(out, from, (size_t)(text + size - from)), out += text + size - from;
    *out++ = 0;
    return intern_template(&s->args, draft, (size_t)(out - draft), offsets, count);
}

/* Returns whether a repeat's row can be filled from its slots. */
static int find_arg_slots(const Scanner *s, const Event *event, const Slots *slots, uint8_t *arg_slots) {
    for (int i = 0; i < s->key_count; i++) {
        const Token *token = &event->wanted[i];
        if (token->type == ABSENT || token->type == OTHER) continue;
        int slot = slots->count - 1;
        while (slot >= FIRST_HOLE && slots->tokens[slot].at != token->at) slot--;
        if (slot >= FIRST_HOLE && s->keys[i].is_text) return 0;
        arg_slots[s->keys[i].column] = (uint8_t)(slot >= FIRST_HOLE ? slot : NO_SLOT);
    }
    return 1;
}

/* Teaches the tree the event from `p` to `after`, whose row comes next, if there is room. */
static void learn_event(Scanner *s, const Event *event, const Slots *slots, int32_t args_template,
                        Cursor p, Cursor after) {
    Original *original = (Original *)reserve(&s->originals, sizeof *original);
    if (!original) return;
    *original = (Original){(uint32_t)s->records, args_template,
                           slots->tokens[ID_SLOT].type == ABSENT ? NO_SLOT : ID_SLOT, {0}};
    if (!find_arg_slots(s, event, slots, original->arg_slots)) return;
    uint32_t order[SLOTS], count = 0, node = 0;
    for (int slot = TS_SLOT; slot < slots->count; slot++) {
        if (slots->tokens[slot].type == ABSENT) continue;
        uint32_t at = count++;
        for (; at && slots->tokens[order[at - 1]].at > slots->tokens[slot].at; at--) order[at] = order[at - 1];
        order[at] = (uint32_t)slot;
    }
    for (uint32_t i = 0; i < count; i++) {
        const Token *token = &slots->tokens[order[i]];
        if (!(node = learn_piece(&s->repeats, node, p, (size_t)(token->at - p), order[i]))) return;
        p = token->at + token->size;
    }
    if (!(node = learn_piece(&s->repeats, node, p, (size_t)(after - p), NO_SLOT))) return;
    note_leaf(&s->repeats, node);
    node_of(&s->repeats, node)->meaning = (uint32_t)(s->originals.size / sizeof *original);
    s->originals.size += sizeof *original;
}

/* Parses the event at `start` into `row`. */
static Cursor add_event(Scanner *s, Cursor start, Row *row) {
    Event event;
    Slots slots;
    clear_event(s, &event);
    Cursor after = take_members(s, start + 1, &event, EVENT_ROOT);
    if (!after || event.phase.type != PLAIN_STRING || event.phase.size != 1) return NULL;
    if (event.ts.type == ABSENT && *event.phase.at != 'M') return NULL; /* it may need repair */
    row->phase = *event.phase.at, row->offset = (int32_t)(start - s->data);
    if (!read_time(s, &event.ts, &row->ts_ns) || !read_time(s, &event.dur, &row->dur_ns) ||
        !read_id(&event.id, &row->id) || (row->name = read_text(s, &event.name)) < 0 ||
        (row->category = read_text(s, &event.category)) < 0 ||
        (row->thread = read_thread(s, &event.pid, &event.tid)) < 0 || !read_wanted(s, &event, row))
        return NULL;
    find_slots(s, &event, &slots);
    int32_t args_template = add_template(s, event.args.at, event.args.size, &slots.tokens[FIRST_HOLE],
                                         (size_t)(slots.count - FIRST_HOLE));
    if (args_template < 0 || (row->phase == 'C' && !add_readings(s, &event.args))) return NULL;
    if (row->phase != 'C') learn_event(s, &event, &slots, args_template, start, after);
    note_args(s, row);
    commit_row(s, row, args_template, &slots.values[FIRST_HOLE]);
    return after;
}

static inline Cursor add_repeat(Scanner *s, Cursor start, Row *row, int64_t *values) {
    uint32_t number;
    values[TS_SLOT] = values[DUR_SLOT] = MISSING;
    Cursor after = take_repeat(&s->repeats, start, s->end, values, &number);
    if (!after) return NULL;
    const Original *original = (const Original *)s->originals.bytes + number;
    const Row *first = (const Row *)(s->rows.bytes + original->row * s->row_size);
    *row = *first;
    row->ts_ns = values[TS_SLOT], row->dur_ns = values[DUR_SLOT], row->offset = (int32_t)(start - s->data);
    values[NO_SLOT] = first->id, row->id = values[original->id_slot];
    for (int i = 0; i < s->arg_columns; i++) /* NO_SLOT holds the first's value, to spare a branch */
        values[NO_SLOT] = first->args[i], row->args[i] = values[original->arg_slots[i]];
    commit_row(s, row, original->args_template, &values[FIRST_HOLE]);
    return after;
}

/* Takes the events that start before `stop`, and returns where the first one not taken starts. */
static Cursor scan_events(Scanner *s, Cursor p, Cursor stop) {
    int64_t values[SLOTS];
    /* Growing would copy them several times. Pages that are never written cost nothing. */
    if (!s->rows.bytes && p < stop) reserve(&s->rows, (size_t)(stop - p) / 4);
    for (Cursor after;; p = after) {
        while (is_space(*p) || *p == ',') p++;
#ifdef __GNUC__
        if (stop - p > PREFETCH_BYTES + 256) /* another core has just read the chunk */
            for (int line = 0; line < 4; line++) __builtin_prefetch(p + PREFETCH_BYTES + 64 * line);
#endif
        Row *row = p < stop && *p == '{' ? reserve_row(s) : NULL;
        if (!row || !((after = add_repeat(s, p, row, values)) || (after = add_event(s, p, row))))
            return p;
    }
}
