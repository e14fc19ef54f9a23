/* Growing buffers and a table of distinct strings. A failed allocation returns NULL or -1. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    unsigned char *bytes;
    size_t size, capacity;
} Buffer;

/* Room for `size` more bytes at the end. The caller adds what it used to `buffer->size`. */
static inline unsigned char *reserve(Buffer *buffer, size_t size) {
    if (!buffer->bytes || buffer->capacity - buffer->size < size) {
        size_t capacity = 2 * (buffer->size + size) + 4096;
        unsigned char *bytes = realloc(buffer->bytes, capacity);
        if (!bytes) return NULL;
        buffer->bytes = bytes, buffer->capacity = capacity;
    }
    return buffer->bytes + buffer->size;
}

typedef struct {
    uint64_t hash;
    size_t offset, size;
} Entry;

typedef struct {
    Buffer text, entries;
    uint32_t *slots; /* entry number + 1, by open addressing */
    size_t count, slot_count;
} Strings;

static inline uint64_t hash_text(const unsigned char *text, size_t size) {
    uint64_t hash = size, word = 0;
    uint32_t head, tail;
    if (size < 4)
        for (size_t i = 0; i < size; i++) word = word << 8 | text[i];
    else if (size < 8) {
        memcpy(&head, text, 4), memcpy(&tail, text + size - 4, 4);
        word = (uint64_t)head << 32 | tail;
    } else {
        for (size_t i = 0; i + 8 < size; i += 8) {
            memcpy(&word, text + i, 8);
            hash = (hash << 23 | hash >> 41) + word * 0xD6E8FEB86659FD93u;
        }
        memcpy(&word, text + size - 8, 8);
    }
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 32;
}

static void free_strings(Strings *strings) {
    free(strings->text.bytes), free(strings->entries.bytes), free(strings->slots);
}

static int grow_slots(Strings *strings) {
    size_t slot_count = strings->slot_count ? 4 * strings->slot_count : 1024;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots) return 0;
    for (size_t i = 0; i < strings->count; i++) {
        size_t slot = ((Entry *)strings->entries.bytes)[i].hash & (slot_count - 1);
        while (slots[slot]) slot = (slot + 1) & (slot_count - 1);
        slots[slot] = (uint32_t)i + 1;
    }
    free(strings->slots);
    strings->slots = slots, strings->slot_count = slot_count;
    return 1;
}

/* Equal texts have equal hashes only in one `scope`. */
static inline uint64_t hash_in(size_t scope, const unsigned char *text, size_t size) {
    return hash_text(text, size) + scope * 0x9E3779B97F4A7C15u;
}

/* The slot that holds the text, or else the empty one where it belongs. */
static inline uint32_t *slot_of(const Strings *strings, uint64_t hash, const unsigned char *text,
                                size_t size) {
    size_t slot = hash & (strings->slot_count - 1);
    for (; strings->slots[slot]; slot = (slot + 1) & (strings->slot_count - 1)) {
        const Entry *entry = (Entry *)strings->entries.bytes + (strings->slots[slot] - 1);
        if (entry->hash == hash && entry->size == size &&
            !memcmp(strings->text.bytes + entry->offset, text, size))
            break;
    }
    return &strings->slots[slot];
}

/* The text's number, or -1. The table must not be empty. */
static inline int32_t find_in(const Strings *strings, size_t scope, const unsigned char *text,
                              size_t size) {
    return (int32_t)*slot_of(strings, hash_in(scope, text, size), text, size) - 1;
}

static int32_t intern_in(Strings *strings, size_t scope, const unsigned char *text, size_t size) {
    if (2 * strings->count >= strings->slot_count && !grow_slots(strings)) return -1;
    uint64_t hash = hash_in(scope, text, size);
    uint32_t *slot = slot_of(strings, hash, text, size);
    if (*slot) return (int32_t)*slot - 1;
    Entry *entry = (Entry *)reserve(&strings->entries, sizeof *entry);
    unsigned char *copy = reserve(&strings->text, size);
    if (!entry || !copy) return -1;
    memcpy(copy, text, size);
    *entry = (Entry){hash, strings->text.size, size};
    strings->entries.size += sizeof *entry, strings->text.size += size;
    *slot = (uint32_t)++strings->count;
    return (int32_t)strings->count - 1;
}

static inline int32_t intern(Strings *strings, const unsigned char *text, size_t size) {
    return intern_in(strings, 0, text, size);
}
