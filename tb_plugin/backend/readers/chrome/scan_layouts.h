/* Remembers the text that lay between an object's values: commas, spaces, keys and the closing
 * brace. A writer has few layouts, so most members are recognised by one comparison, unparsed. */
#include <stdint.h>
#include <string.h>

#define MAX_JOINTS 1024
#define MAX_JOINT_SIZE 48
#define MAX_BRANCHES 8

/* A node of a tree of layouts. Its children are the joints that have come next; 0 is none. */
typedef struct {
    uint64_t words[2], masks[2]; /* the first 16 bytes */
    unsigned char rest[MAX_JOINT_SIZE - 16];
    uint16_t size, child, sibling, branches;
    int meaning;
} Joint;

enum { EVENT_ROOT, ARGS_ROOT, UNKNOWN_ROOT, ROOTS };

typedef struct {
    Joint joints[ROOTS + MAX_JOINTS];
    int count;
} Layouts;

/* The child of `at` whose text is at `p`, or NULL. */
static inline Joint *find_joint(Layouts *layouts, const Joint *at, Cursor p, Cursor end) {
    uint64_t words[2];
    if (end - p < MAX_JOINT_SIZE) return NULL;
    memcpy(words, p, sizeof words);
    for (unsigned next = at->child; next; next = layouts->joints[next].sibling) {
        Joint *joint = &layouts->joints[next];
        if (((words[0] ^ joint->words[0]) & joint->masks[0]) |
            ((words[1] ^ joint->words[1]) & joint->masks[1]))
            continue;
        if (joint->size <= 16 || !memcmp(p + 16, joint->rest, joint->size - 16u)) return joint;
    }
    return NULL;
}

/* Adds a last child to `at`. Without room, the rest of the object has no known place in the tree. */
static Joint *learn_joint(Layouts *layouts, Joint *at, Cursor p, size_t size, int meaning) {
    Joint *unknown = &layouts->joints[UNKNOWN_ROOT];
    if (at == unknown || size > MAX_JOINT_SIZE || at->branches == MAX_BRANCHES ||
        layouts->count == MAX_JOINTS)
        return unknown;
    uint16_t *link = &at->child;
    while (*link) link = &layouts->joints[*link].sibling;
    Joint *joint = &layouts->joints[*link = (uint16_t)(ROOTS + layouts->count++)];
    size_t head = size < 16 ? size : 16;
    memcpy(joint->words, p, head);
    memset(joint->masks, 0xFF, head);
    memcpy(joint->rest, p + head, size - head);
    joint->size = (uint16_t)size, joint->meaning = meaning;
    at->branches++;
    return joint;
}
