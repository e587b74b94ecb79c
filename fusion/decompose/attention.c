/* Attention is two products around a row kernel, which grouping runs a block of rows at a time. */
#include "graph/attention.h"

#include "fusion/decompose/emit.h"

#include <math.h>

enum { BATCH, HEADS, LENGTH, DEPTH, RANK, ABSENT = -1 };

static int expanded(cf_emitter *e, int x, cf_dims shape) {
    cf_region region;
    cf_region_broadcast(&region, cf_emitted(e, x)->shape, shape);
    return cf_emit_region(e, CF_OP_VIEW, x, &region);
}

static int hide_unless(cf_emitter *e, int visible, int scores) {
    return CF_EMIT(e, WHERE, visible, scores,
                   cf_emit_number(e, cf_emitted(e, scores)->dtype, -INFINITY));
}

/* Both sides of the comparison are views of the scores' whole shape, so it joins the row kernel. A
 * smaller one would be broadcast, and so stored. */
static int hide_beyond(cf_emitter *e, int scores, int bound, bool is_end) {
    cf_dims shape = cf_emitted(e, scores)->shape;
    int keys = cf_emit(e, (cf_node){.op = CF_OP_IOTA,
                                    .dtype = cf_emitted(e, bound)->dtype,
                                    .shape = {1, shape.at + DEPTH}});
    keys = expanded(e, keys, shape);
    bound = expanded(e, bound, shape);
    return hide_unless(
        e, is_end ? CF_EMIT(e, LESS, keys, bound) : CF_EMIT(e, LESS_EQUAL, bound, keys), scores);
}

static int reduce_keys(cf_emitter *e, cf_op op, int scores) {
    const int64_t *shape = cf_emitted(e, scores)->shape.at;
    return cf_emit_reduce(e, op, scores, DEPTH,
                          CF_DIMS(shape[BATCH], shape[HEADS], shape[LENGTH], 1));
}

/* The largest score has a term of 1, so only a row that is all hidden has a total below 1. */
static int softmax(cf_emitter *e, int scores, int sink, bool zeros) {
    cf_dtype dtype = cf_emitted(e, scores)->dtype;
    int one = cf_emit_number(e, dtype, 1), top = reduce_keys(e, CF_OP_MAX, scores);
    if (sink != ABSENT) top = CF_EMIT(e, MAX, top, sink);
    if (zeros) top = CF_EMIT(e, MAX, top, cf_emit_number(e, dtype, -cf_dtypes[dtype].largest));
    int terms = CF_EMIT(e, EXP, CF_EMIT(e, SUB, scores, top));
    int total = reduce_keys(e, CF_OP_ADD, terms);
    if (sink != ABSENT) total = CF_EMIT(e, ADD, total, CF_EMIT(e, EXP, CF_EMIT(e, SUB, sink, top)));
    if (zeros) total = CF_EMIT(e, MAX, total, one);
    return CF_EMIT(e, MUL, terms, CF_EMIT(e, DIV, one, total));
}

int cf_decompose_attention(cf_emitter *e, const cf_node *node) {
    int in[CF_ATTEND_OPERANDS];
    for (int i = 0, next = 0; i < CF_ATTEND_OPERANDS; i++)
        in[i] = node->attrs.at[0] >> i & 1 ? node->in[next++] : ABSENT;
    const int64_t *queries = cf_emitted(e, in[CF_ATTEND_QUERIES])->shape.at;
    cf_dims keys = cf_emitted(e, in[CF_ATTEND_KEYS])->shape;
    /* The query heads that share a key head are more rows of one product. */
    int64_t entries = keys.at[BATCH] * keys.at[HEADS];
    cf_region transposed;
    cf_region_whole(&transposed, keys);
    cf_region_move_axis(&transposed, DEPTH, LENGTH);
    int scores = cf_emit_matmul(
        e, in[CF_ATTEND_QUERIES], cf_emit_region(e, CF_OP_VIEW, in[CF_ATTEND_KEYS], &transposed),
        entries, keys.at[DEPTH],
        CF_DIMS(queries[BATCH], queries[HEADS], queries[LENGTH], keys.at[LENGTH]));

    scores = CF_EMIT(e, MUL, scores, in[CF_ATTEND_SCALE]);
    int cap = in[CF_ATTEND_SOFTCAP];
    if (cap != ABSENT)
        scores = CF_EMIT(e, MUL, CF_EMIT(e, TANH, CF_EMIT(e, DIV, scores, cap)), cap);
    if (in[CF_ATTEND_BIAS] != ABSENT) scores = CF_EMIT(e, ADD, scores, in[CF_ATTEND_BIAS]);
    if (in[CF_ATTEND_MASK] != ABSENT) scores = hide_unless(e, in[CF_ATTEND_MASK], scores);
    for (int bound = CF_ATTEND_END; bound <= CF_ATTEND_START; bound++)
        if (in[bound] != ABSENT) scores = hide_beyond(e, scores, in[bound], bound == CF_ATTEND_END);
    if (node->mode & CF_ATTEND_SOFTMAX)
        scores = softmax(e, scores, in[CF_ATTEND_SINK], node->mode & CF_ATTEND_ZEROS);
    if (in[CF_ATTEND_VALUES] == ABSENT) return scores;
    return cf_emit_matmul(e, scores, in[CF_ATTEND_VALUES], entries, keys.at[LENGTH], node->shape);
}
