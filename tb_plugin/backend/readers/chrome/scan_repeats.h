/* Remembers whole events without their numbers. Most events of a trace differ from an earlier one
 * only in their times and ids, and are recognised by a few comparisons, unparsed.
 *
 * An event is a path through a tree. A node is the text up to the next number, and a leaf is the
 * text after the last. Nodes count from 1, and 0 is the root. */

#define MAX_NODES (1 << 16)
#define MAX_PIECE_SIZE 4096
#define TAIL_SIZE 6
#define TAILS 4
#define GUESS_BITS 14

/* Where the number after a node's text goes. The integers of the args follow FIRST_HOLE. */
enum { NO_SLOT, TS_SLOT, DUR_SLOT, ID_SLOT, FIRST_HOLE, SLOTS = FIRST_HOLE + MAX_HOLES };

typedef struct {
    uint32_t parent, offset, size, slot;
    uint32_t only_child; /* 0 once it has several */
    uint32_t meaning;    /* of a leaf, for the caller */
    uint16_t reach, tail_count;            /* the size of its longest child */
    unsigned char tails[TAILS][TAIL_SIZE]; /* how its children end, the last to be used first */
} Node;

typedef struct {
    Strings pieces;
    Buffer nodes;
    uint32_t history;  /* the last two leaves */
    uint32_t *guesses; /* the child that was taken last, by history and parent */
} Repeats;

static void free_repeats(Repeats *r) { free_strings(&r->pieces), free(r->nodes.bytes), free(r->guesses); }

static inline Node *node_of(const Repeats *r, uint32_t number) { return (Node *)r->nodes.bytes + number; }

static inline uint32_t *guess_for(const Repeats *r, uint32_t parent) {
    return &r->guesses[(r->history + parent * 0x85EBCA6Bu) * 0x9E3779B1u >> (32 - GUESS_BITS)];
}

static inline void note_leaf(Repeats *r, uint32_t leaf) { r->history = r->history << 16 ^ leaf; }

static inline Cursor take_slot(const Node *node, Cursor p, Cursor end, int64_t *values) {
    if (node->slot >= ID_SLOT) p = take_integer(p, end, &values[node->slot]);
    else if (node->slot) return take_time(p, end, &values[node->slot]);
    else return p;
    return p && *p != '.' ? p : NULL;
}

/* The size of the text from `p` to the end of the first `tail`, or 0 if that is over `reach`. */
static inline size_t find_tail(Cursor p, Cursor end, size_t reach, const unsigned char *tail) {
    const uint64_t ones = 0x0101010101010101u, first = ones * tail[1], second = ones * tail[2];
    for (size_t at = 0; at + TAIL_SIZE <= reach && (size_t)(end - p) >= at + 8 + TAIL_SIZE; at += 8) {
        uint64_t differs = (load_word(p + at + 1) ^ first) | (load_word(p + at + 2) ^ second);
        for (uint64_t found = (differs - ones) & ~differs & ones << 7; found; found &= found - 1) {
            size_t start = at + (size_t)lowest_byte(found);
            if (!memcmp(p + start, tail, TAIL_SIZE)) return start + TAIL_SIZE;
        }
    }
    return 0;
}

static void use_tail(Node *node, const unsigned char *tail) {
    unsigned char used[TAIL_SIZE];
    size_t at = 0;
    memcpy(used, tail, TAIL_SIZE);
    while (at < node->tail_count && memcmp(node->tails[at], used, TAIL_SIZE)) at++;
    if (at == TAILS) at--;
    else if (at == node->tail_count) node->tail_count++;
    for (; at; at--) memcpy(node->tails[at], node->tails[at - 1], TAIL_SIZE);
    memcpy(node->tails[0], used, TAIL_SIZE);
}

/* Where a guess has failed: the text up to each known tail is looked up. */
static Cursor find_child(Repeats *r, uint32_t parent, Cursor p, Cursor end, int64_t *values,
                         uint32_t *child) {
    Node *node = node_of(r, parent);
    for (int i = 0; i < node->tail_count; i++) {
        size_t size = find_tail(p, end, node->reach, node->tails[i]);
        if (!size || !(*child = (uint32_t)(1 + find_in(&r->pieces, parent, p, size)))) continue;
        Cursor after = take_slot(node_of(r, *child), p + size, end, values);
        if (!after) continue;
        if (i) use_tail(node, node->tails[i]);
        return *guess_for(r, parent) = *child, after;
    }
    return NULL;
}

/* Takes an event that repeats a known one, and sets its `values` and its leaf's `meaning`. */
static inline Cursor take_repeat(Repeats *r, Cursor p, Cursor end, int64_t *values, uint32_t *meaning) {
    if (!r->guesses) return NULL;
    for (uint32_t at = 0, child;; at = child) {
        child = node_of(r, at)->only_child;
        const Node *node = node_of(r, child = child ? child : *guess_for(r, at));
        int is_right = node->parent == at && (size_t)(end - p) >= node->size &&
                       !memcmp(p, r->pieces.text.bytes + node->offset, node->size);
        Cursor after = is_right ? take_slot(node, p + node->size, end, values) : NULL;
        if (!(p = after ? after : find_child(r, at, p, end, values, &child))) return NULL;
        if (!(node = node_of(r, child))->slot) return note_leaf(r, child), *meaning = node->meaning, p;
    }
}

/* The child of `parent` with this text, which is added if it is new. 0 if there is no room. */
static uint32_t learn_piece(Repeats *r, uint32_t parent, Cursor text, size_t size, uint32_t slot) {
    if (size > MAX_PIECE_SIZE || r->pieces.count >= MAX_NODES || !reserve(&r->nodes, 2 * sizeof(Node)))
        return 0;
    if (!r->guesses) {
        if (!(r->guesses = calloc(1 << GUESS_BITS, sizeof *r->guesses))) return 0;
        *node_of(r, 0) = (Node){.parent = UINT32_MAX}, r->nodes.size = sizeof(Node);
    }
    size_t known = r->pieces.count, offset = r->pieces.text.size;
    uint32_t child = (uint32_t)(1 + intern_in(&r->pieces, parent, text, size));
    Node *above = node_of(r, parent);
    if (r->pieces.count > known) {
        *node_of(r, child) = (Node){parent, (uint32_t)offset, (uint32_t)size, slot, 0, 0, 0, 0, {{0}}};
        r->nodes.size += sizeof(Node);
        above->only_child = above->reach ? 0 : child;
        if (size > above->reach) above->reach = (uint16_t)size;
    }
    if (size >= TAIL_SIZE) use_tail(above, text + size - TAIL_SIZE);
    return *guess_for(r, parent) = child;
}
