/* Picks arguments out of a stored block of args. store/args.py is the oracle. */
#include "scan_events.h"

/* What a template has under one key. A hole's `value` is its last one's. */
typedef struct {
    enum { NOT_THERE, CONSTANT, HOLE } state;
    uint32_t hole;
    int64_t value, held;
} Pick;

/* An integer as itself, and any other value as the number of its JSON text. */
static int pick_constant(Scanner *s, const ArgKey *key, const Token *token, int64_t *value) {
    if (!key->is_text) return token->type == NUMBER && read_id(token, value) && *value >> 62 != 1;
    size_t quote = token->type == PLAIN_STRING || token->type == ESCAPED_STRING;
    return (*value = intern(&s->strings, token->at - quote, token->size + 2 * quote)) >= 0;
}

/* Fills a Pick for each key. Returns whether the template can be taken. */
static int pick_template(Scanner *s, const BlockReader *r, const Template *its, Pick *picks) {
    Event event;
    clear_event(s, &event);
    Cursor p = r->text + its->text_start, after = *p ? take_args(s, p, &event) : p;
    if (!after || *after) return 0;
    for (int i = 0; i < s->key_count; i++) {
        const Token *token = &event.wanted[i];
        Pick *pick = &picks[i];
        *pick = (Pick){token->type == ABSENT ? NOT_THERE : CONSTANT, its->first_hole, -1, 0};
        if (pick->state == NOT_THERE) continue;
        while (pick->hole < its->end_hole && r->text + r->hole_offsets[pick->hole] != token->at)
            pick->hole++;
        if (pick->hole < its->end_hole) pick->state = HOLE;
        else if (!pick_constant(s, &s->keys[i], token, &pick->value)) return 0;
    }
    return 1;
}

static inline int pick_hole(Scanner *s, const ArgKey *key, int64_t held, Pick *pick) {
    unsigned char text[MAX_INTEGER_SIZE];
    if (!key->is_text) return pick->value = held, 1;
    if (pick->value >= 0 && pick->held == held) return 1;
    pick->held = held;
    return (pick->value = intern(&s->strings, text, put_integer(text, held))) >= 0;
}

enum { UNSEEN, TAKEN, LEFT };

/* Sets `order` to the positions in `wanted`, by record. Returns whether the block has them all. */
static int order_wanted(const BlockReader *r, const int32_t *wanted, size_t count, uint32_t *order) {
    uint32_t *before = calloc(r->record_count + 1, sizeof *before);
    size_t at = 0;
    if (!before) return 0;
    for (; at < count && template_of(r, wanted[at]) >= 0; at++) before[wanted[at] + 1]++;
    if (at == count) {
        for (size_t record = 1; record < r->record_count; record++) before[record] += before[record - 1];
        for (size_t i = 0; i < count; i++) order[before[wanted[i]]++] = (uint32_t)i;
    }
    free(before);
    return at == count;
}

/* For each `wanted` record: whether it was taken, and then its values. Each template is parsed
 * once. Returns whether the block has them all. */
static int pick_args(Scanner *s, BlockReader *r, const int32_t *wanted, size_t count, int64_t *all_out) {
    size_t keys = (size_t)s->key_count;
    unsigned char *verdicts = calloc(r->template_count + 1, 1);
    Pick *all_picks = malloc((r->template_count * keys + 1) * sizeof *all_picks);
    uint32_t *order = count > INT32_MAX ? NULL : malloc((count + 1) * sizeof *order);
    int is_whole = verdicts && all_picks && order && order_wanted(r, wanted, count, order);
    for (size_t at = 0; is_whole && at < count; at++) {
        size_t number = (size_t)template_of(r, wanted[order[at]]);
        if (verdicts[number] != UNSEEN) continue;
        Pick *picks = all_picks + number * keys;
        verdicts[number] = pick_template(s, r, &r->templates[number], picks) ? TAKEN : LEFT;
        for (size_t i = 0; verdicts[number] == TAKEN && i < keys; i++)
            r->is_followed[number] |= picks[i].state == HOLE;
    }
    for (size_t at = 0; is_whole && at < count; at++) {
        size_t number = (size_t)template_of(r, wanted[order[at]]);
        int64_t *out = all_out + order[at] * (1 + (size_t)s->arg_columns);
        is_whole = !r->is_followed[number] || follow_to(r, wanted[order[at]]);
        for (int i = 0; i < s->arg_columns; i++) out[1 + i] = MISSING;
        out[0] = verdicts[number] == TAKEN;
        for (size_t i = 0; out[0] && i < keys; i++) {
            Pick *pick = &all_picks[number * keys + i];
            if (pick->state == HOLE) out[0] = pick_hole(s, &s->keys[i], r->values[pick->hole], pick);
            if (pick->state != NOT_THERE) out[1 + s->keys[i].column] = pick->value;
        }
    }
    free(verdicts), free(all_picks), free(order);
    return is_whole;
}
