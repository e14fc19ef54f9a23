/* Writes and reads a block of args. args_block.py describes the format. */

#define MAX_VARINT_SIZE 10

typedef struct {
    uint32_t templates, holes, text_size;
} BlockHeader;

typedef struct {
    uint32_t text_start, text_end, first_hole, end_hole;
} Template;

typedef struct {
    Strings texts;
    Buffer templates, hole_offsets, last_values, records;
} BlockWriter;

static void free_writer(BlockWriter *w) {
    free_strings(&w->texts);
    free(w->templates.bytes), free(w->hole_offsets.bytes), free(w->last_values.bytes);
    free(w->records.bytes);
}

/* The number of the template with this NUL-terminated text and these holes in it, or -1. */
static int32_t intern_template(BlockWriter *w, Cursor text, size_t size, const uint32_t *offsets,
                               size_t holes) {
    Template *added = (Template *)reserve(&w->templates, sizeof *added);
    uint32_t *places = (uint32_t *)reserve(&w->hole_offsets, holes * sizeof *places);
    unsigned char *last_values = reserve(&w->last_values, holes * sizeof(int64_t));
    size_t known = w->texts.count, start = w->texts.text.size;
    if (!added || !places || !last_values) return -1;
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

/* `records` must have room for a varint, and one more for each hole. */
static inline void add_record(BlockWriter *w, int32_t number, const int64_t *values) {
    const Template *its = (const Template *)w->templates.bytes + number;
    int64_t *last = (int64_t *)w->last_values.bytes + its->first_hole;
    unsigned char *out = put_varint(w->records.bytes + w->records.size, (uint64_t)number);
    for (uint32_t i = 0, holes = its->end_hole - its->first_hole; i < holes; i++) {
        uint64_t step = (uint64_t)values[i] - (uint64_t)last[i];
        last[i] = values[i];
        out = put_varint(out, step << 1 ^ -(step >> 63));
    }
    w->records.size = (size_t)(out - w->records.bytes);
}

/* Returns the block's size, and writes it unless `out` is NULL. */
static size_t write_block(const BlockWriter *w, unsigned char *out) {
    BlockHeader header = {(uint32_t)w->texts.count, (uint32_t)(w->hole_offsets.size / 4),
                          (uint32_t)w->texts.text.size};
    Buffer parts[] = {{(unsigned char *)&header, sizeof header, 0}, w->templates, w->hole_offsets,
                      w->texts.text, w->records};
    size_t size = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; size += parts[i++].size)
        if (out && parts[i].size) memcpy(out + size, parts[i].bytes, parts[i].size);
    return size;
}

typedef struct {
    const Template *templates;
    const uint32_t *hole_offsets;
    Cursor text, next, end;
    size_t template_count;
    int64_t *values; /* the last that each hole has held. The caller frees it */
    int64_t record;  /* the last that was read */
    const Template *current;
} BlockReader;

static int is_sound(const BlockReader *r, const BlockHeader *header, const Template *its) {
    if (its->text_start > its->text_end || its->text_end >= header->text_size ||
        r->text[its->text_end] || its->first_hole > its->end_hole || its->end_hole > header->holes)
        return 0;
    uint32_t from = its->text_start;
    for (uint32_t hole = its->first_hole; hole < its->end_hole; from = r->hole_offsets[hole++] + 1)
        if (r->hole_offsets[hole] < from || r->hole_offsets[hole] >= its->text_end) return 0;
    return 1;
}

/* `block` is aligned, and a NUL byte follows it. Returns whether it is sound. */
static int open_block(BlockReader *r, Cursor block, Cursor end) {
    BlockHeader header;
    *r = (BlockReader){.end = end, .record = -1};
    if ((size_t)(end - block) < sizeof header) return 0;
    memcpy(&header, block, sizeof header);
    uint64_t holes_at = sizeof header + (uint64_t)header.templates * sizeof(Template);
    uint64_t text_at = holes_at + (uint64_t)header.holes * sizeof(uint32_t);
    if (text_at + header.text_size > (uint64_t)(end - block)) return 0;
    r->templates = (const Template *)(block + sizeof header), r->template_count = header.templates;
    r->hole_offsets = (const uint32_t *)(block + holes_at);
    r->text = block + text_at, r->next = r->text + header.text_size;
    for (size_t i = 0; i < r->template_count; i++)
        if (!is_sound(r, &header, &r->templates[i])) return 0;
    return (r->values = calloc((size_t)header.holes + 1, sizeof *r->values)) != NULL;
}

/* The NUL byte after a block ends any varint. */
static inline Cursor take_varint(Cursor p, uint64_t *value) {
    *value = *p & 0x7F;
    for (unsigned shift = 7; *p++ & 0x80; shift += 7) *value |= (uint64_t)(*p & 0x7F) << (shift & 63);
    return p;
}

/* Reads on to `record`, and returns its template, or NULL if the block lacks it. */
static inline const Template *seek_record(BlockReader *r, int64_t record) {
    Cursor p = r->next, end = r->end;
    for (uint64_t number, step; r->record < record; r->record++) {
        if (p >= end || (p = take_varint(p, &number), number >= r->template_count)) return NULL;
        r->current = &r->templates[number];
        for (uint32_t hole = r->current->first_hole; hole < r->current->end_hole; hole++) {
            if (p >= end) return NULL;
            p = take_varint(p, &step);
            r->values[hole] = (int64_t)((uint64_t)r->values[hole] + (step >> 1 ^ -(step & 1)));
        }
    }
    r->next = p;
    return r->record == record ? r->current : NULL;
}

/* Appends the text of each of the ascending `wanted` records, and a NUL byte after it. */
static int expand_records(BlockReader *r, const int32_t *wanted, size_t count, Buffer *texts) {
    for (size_t i = 0; i < count; i++) {
        const Template *its = seek_record(r, wanted[i]);
        if (!its) return 0;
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
