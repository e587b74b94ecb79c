/* After the head come an operand for each slot, the place of each node's label or 0, the snapshot's
 * words, and the labels as cf_texts. */
#include "graph/body.h"

#include "core/error.h"
#include "core/integers.h"

#include <string.h>

enum { HEAD_WORDS = sizeof(cf_body_head) / sizeof(int64_t) };

static size_t label_words(const cf_text *label) {
    return (sizeof *label + strlen(label->chars)) / sizeof(int64_t) + 1;
}

/* The nodes of one op share a label, and mostly follow each other. */
static bool has_new_label(const cf_snapshot *snapshot, size_t n) {
    const cf_text *label = snapshot->nodes[n].label;
    return label && (n == 0 || label != snapshot->nodes[n - 1].label);
}

cf_status cf_body_write(cf_body_head head, const cf_snapshot *snapshot, const int64_t *operands,
                        cf_arena *arena, cf_dims *attrs) {
    head.node_count = (int64_t)snapshot->count;
    head.slot_count = snapshot->leaf_count;
    head.output_count = snapshot->output_count;
    size_t places = HEAD_WORDS + (size_t)head.slot_count, graph = places + snapshot->count;
    size_t next = graph + snapshot->word_count, total = next;
    for (size_t n = 0; n < snapshot->count; n++)
        if (has_new_label(snapshot, n)) total += label_words(snapshot->nodes[n].label);
    if (total > CF_MOST_ATTRS) return cf_fail(CF_ERR_LIMIT, "scan: the body is too large");
    int64_t *words = CF_NEW(arena, int64_t, total);
    if (!words) return CF_ERR_MEMORY;
    memcpy(words, &head, sizeof head);
    memcpy(words + HEAD_WORDS, operands, (size_t)head.slot_count * sizeof *words);
    memcpy(words + graph, snapshot->words, snapshot->word_count * sizeof *words);
    for (size_t n = 0, latest = 0; n < snapshot->count; n++) {
        const cf_text *label = snapshot->nodes[n].label;
        if (has_new_label(snapshot, n)) {
            memcpy(((cf_text *)(words + next))->chars, label->chars, strlen(label->chars) + 1);
            latest = next;
            next += label_words(label);
        }
        if (label) words[places + n] = (int64_t)latest;
    }
    *attrs = cf_dims_of(words, (int)total);
    return CF_OK;
}

cf_status cf_body_read(const cf_node *loop, cf_arena *arena, cf_body *body) {
    const cf_body_head *head = cf_body_head_of(loop);
    const int64_t *words = loop->attrs.at, *places = words + HEAD_WORDS + head->slot_count;
    body->operands = words + HEAD_WORDS;
    if (!(body->labels = CF_NEW(arena, cf_text *, head->node_count))) return CF_ERR_MEMORY;
    for (int64_t n = 0; n < head->node_count; n++)
        if (places[n]) body->labels[n] = (cf_text *)(words + places[n]);
    return cf_graph_of_words(places + head->node_count, (int)head->node_count,
                             (int)head->output_count, arena, &body->graph);
}
