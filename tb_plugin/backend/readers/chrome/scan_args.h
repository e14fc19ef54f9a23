/* Picks arguments out of a stored block of NUL-terminated args. store/args.py is the oracle. */
#include "scan_events.h"

/* An integer as itself, and any other value as the number of its JSON text. */
static inline int pick_value(Scanner *s, const ArgKey *key, const Token *token, int64_t *value) {
    if (token->type == ABSENT) return 1;
    if (!key->is_text) {
        int64_t id = MISSING;
        if (token->type != NUMBER || !read_id(token, &id) || id >> 62 == 1) return 0;
        return *value = id, 1;
    }
    size_t quote = token->type == PLAIN_STRING || token->type == ESCAPED_STRING;
    return (*value = intern(&s->strings, token->at - quote, token->size + 2 * quote)) >= 0;
}

/* For each of the ascending `wanted` records: whether it was taken, and then its values. */
static void pick_args(Scanner *s, const int32_t *wanted, size_t count, int64_t *out) {
    Event event;
    Cursor p = s->data;
    for (int32_t record = 0; count; count--, wanted++, out += 1 + s->arg_columns) {
        for (; record < *wanted && p < s->end; record++) p += strlen((const char *)p) + 1;
        for (int i = 0; i < s->arg_columns; i++) out[1 + i] = MISSING;
        out[0] = p < s->end;
        if (p >= s->end || !*p) continue;
        memset(&event, 0, offsetof(Event, wanted) + (size_t)s->key_count * sizeof(Token));
        Cursor after = take_args(s, p, &event);
        out[0] = after && !*after;
        for (int i = 0; out[0] && i < s->key_count; i++)
            out[0] = pick_value(s, &s->keys[i], &event.wanted[i], &out[1 + s->keys[i].column]);
    }
}
