/* Writes and reads a block of args. args_block.py describes the format. */

#define MAX_HOLES 28 /* so that a byte holds the size of their steps */
#define MAX_STEPS_SIZE 255
#define MAX_TEMPLATES (1 << 24)

typedef struct {
    uint32_t records, templates, holes, text_size;
} BlockHeader;

typedef struct {
    uint32_t text_start, text_end, first_hole, end_hole;
} Template;

typedef struct {
    Strings texts;
    Buffer templates, hole_offsets, last_values, records, steps;
} BlockWriter;

static void free_writer(BlockWriter *w) {
    free_strings(&w->texts);
    free(w->templates.bytes), free(w->hole_offsets.bytes), free(w->last_values.bytes);
    free(w->records.bytes), free(w->steps.bytes);
}

/* The number of the template with this NUL-terminated text and these holes in it, or -1. */
static int32_t intern_template(BlockWriter *w, Cursor text, size_t size, const uint32_t *offsets,
                               size_t holes) {
    Template *added = (Template *)reserve(&w->templates, sizeof *added);
    uint32_t *places = (uint32_t *)reserve(&w->hole_offsets, holes * sizeof *places);
    unsigned char *last_values = reserve(&w->last_values, holes * sizeof(int64_t));
    size_t known = w->texts.count, start = w->texts.text.size;
    if (!added || !places || !last_values || known == MAX_TEMPLATES) return -1;
    int32_t number = intern_in(&w->texts, holes, text, size);
    if (w->texts.count == known) return number;
    size_t first = w->hole_offsets.size / sizeof *places;
    *added = (Template){(uint32_t)start, (uint32_t)(start + size - 1), (uint32_t)first,
                        (uint32_t)(first + holes)};
    for (size_t i = 0; i < holes; i++) places[i] = (uint32_t)start + offsets[i];
    memset(last_values, 0, holes * sizeof(int64_t));
    w->templates.size += sizeof *added, w->hole_offsets.size += holes * sizeof *places;
    w->last_values.size += holes * sizeof(int64_t);
    return number;
}

static inline unsigned char *put_varint(unsigned char *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = (unsigned char)(value | 0x80);
    return *out = (unsigned char)value, out + 1;
}

/* Room for one more record, so that add_record cannot fail. */
static inline int reserve_record(BlockWriter *w) {
    return reserve(&w->records, sizeof(uint32_t)) && reserve(&w->steps, MAX_STEPS_SIZE);
}

/* The values have at most 18 digits, so each step takes at most 9 bytes. */
static inline void add_record(BlockWriter *w, int32_t number, const int64_t *values) {
    const Template *its = (const Template *)w->templates.bytes + number;
    int64_t *last = (int64_t *)w->last_values.bytes + its->first_hole;
    unsigned char *first = w->steps.bytes + w->steps.size, *out = first;
    for (uint32_t i = 0, holes = its->end_hole - its->first_hole; i < holes; i++) {
        uint64_t step = (uint64_t)values[i] - (uint64_t)last[i];
        last[i] = values[i];
        out = put_varint(out, step << 1 ^ -(step >> 63));
    }
    *(uint32_t *)(w->records.bytes + w->records.size) = (uint32_t)number << 8 | (uint32_t)(out - first);
    w->records.size += sizeof(uint32_t), w->steps.size += (size_t)(out - first);
}

/* Returns the block's size, and writes it unless `out` is NULL. */
static size_t write_block(const BlockWriter *w, unsigned char *out) {
    BlockHeader header = {(uint32_t)(w->records.size / 4), (uint32_t)w->texts.count,
                          (uint32_t)(w->hole_offsets.size / 4), (uint32_t)w->texts.text.size};
    Buffer parts[] = {{(unsigned char *)&header, sizeof header, 0}, w->records, w->templates,
                      w->hole_offsets, w->texts.text, w->steps};
    size_t size = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; size += parts[i++].size)
        if (out && parts[i].size) memcpy(out + size, parts[i].bytes, parts[i].size);
    return size;
}

typedef struct {
    const uint32_t *records, *hole_offsets;
    const Template *templates;
    Cursor text, steps, end;
    size_t record_count, template_count;
    size_t passed, steps_passed; /* how many records `values` has taken in, and their bytes */
    int64_t *values;             /* the last that each hole has held */
    unsigned char *is_followed;  /* by template: only these have their `values` kept */
} BlockReader;

static void close_block(BlockReader *r) { free(r->values), free(r->is_followed); }

static int is_sound(const BlockReader *r, const BlockHeader *header, const Template *its) {
    if (its->text_start > its->text_end || its->text_end >= header->text_size ||
        r->text[its->text_end] || its->first_hole > its->end_hole || its->end_hole > header->holes)
        return 0;
    uint32_t from = its->text_start;
    for (uint32_t hole = its->first_hole; hole < its->end_hole; from = r->hole_offsets[hole++] + 1)
        if (r->hole_offsets[hole] < from || r->hole_offsets[hole] >= its->text_end) return 0;
    return 1;
}

/* `block` is aligned, and a NUL byte follows it. Returns whether it is sound. Close it either way. */
static int open_block(BlockReader *r, Cursor block, Cursor end) {
    BlockHeader header;
    *r = (BlockReader){.end = end};
    if ((size_t)(end - block) < sizeof header) return 0;
    memcpy(&header, block, sizeof header);
    uint64_t templates_at = sizeof header + (uint64_t)header.records * sizeof(uint32_t);
    uint64_t holes_at = templates_at + (uint64_t)header.templates * sizeof(Template);
    uint64_t text_at = holes_at + (uint64_t)header.holes * sizeof(uint32_t);
    if (text_at + header.text_size > (uint64_t)(end - block)) return 0;
    r->records = (const uint32_t *)(block + sizeof header), r->record_count = header.records;
    r->templates = (const Template *)(block + templates_at), r->template_count = header.templates;
    r->hole_offsets = (const uint32_t *)(block + holes_at);
    r->text = block + text_at, r->steps = r->text + header.text_size;
    for (size_t i = 0; i < r->template_count; i++)
        if (!is_sound(r, &header, &r->templates[i])) return 0;
    r->values = calloc((size_t)header.holes + 1, sizeof *r->values);
    return (r->is_followed = calloc(r->template_count + 1, 1)) && r->values;
}

/* The number of the record's template, or -1 if the block lacks either. */
static inline int32_t template_of(const BlockReader *r, int32_t record) {
    if (record < 0 || (size_t)record >= r->record_count) return -1;
    return r->records[record] >> 8 < r->template_count ? (int32_t)(r->records[record] >> 8) : -1;
}

/* The NUL byte after a block ends any varint. */
static inline Cursor take_varint(Cursor p, uint64_t *value) {
    *value = *p & 0x7F;
    for (unsigned shift = 7; *p++ & 0x80; shift += 7) *value |= (uint64_t)(*p & 0x7F) << (shift & 63);
    return p;
}

/* Brings the followed templates' `values` up to a record that the block has. Fails on going back. */
static inline int follow_to(BlockReader *r, int32_t record) {
    size_t at = r->passed, offset = r->steps_passed;
    for (; at <= (size_t)record; offset += r->records[at++] & 0xFF) {
        size_t number = r->records[at] >> 8;
        if (number >= r->template_count || !r->is_followed[number]) continue;
        if (offset > (size_t)(r->end - r->steps)) return 0;
        Cursor p = r->steps + offset;
        uint64_t step;
        for (uint32_t hole = r->templates[number].first_hole; hole < r->templates[number].end_hole; hole++) {
            if (p >= r->end) return 0;
            p = take_varint(p, &step);
            r->values[hole] = (int64_t)((uint64_t)r->values[hole] + (step >> 1 ^ -(step & 1)));
        }
    }
    r->passed = at, r->steps_passed = offset;
    return at == (size_t)record + 1;
}

/* Appends the text of each of the ascending `wanted` records, and a NUL byte after it. */
static int expand_records(BlockReader *r, const int32_t *wanted, size_t count, Buffer *texts) {
    for (size_t i = 0; i < count; i++) {
        if (template_of(r, wanted[i]) < 0) return 0;
        r->is_followed[template_of(r, wanted[i])] = 1;
    }
    for (size_t i = 0; i < count; i++) {
        const Template *its = &r->templates[template_of(r, wanted[i])];
        if (!follow_to(r, wanted[i])) return 0;
        size_t from = its->text_start, holes = its->end_hole - its->first_hole;
        unsigned char *out = reserve(texts, its->text_end + 1 - from + holes * MAX_INTEGER_SIZE);
        if (!out) return 0;
        for (uint32_t hole = its->first_hole; hole < its->end_hole; hole++) {
            size_t size = r->hole_offsets[hole] - from;
            memcpy(out, r->text + from, size);
            out += size + put_integer(out + size, r->values[hole]), from += size + 1;
        }
        memcpy(out, r->text + from, its->text_end + 1 - from);
        texts->size = (size_t)(out - texts->bytes) + its->text_end + 1 - from;
    }
    return 1;
}
