/* Attention is two products around a row kernel, which grouping runs a block of rows at a time.
 * With masks by position and no others, it is an ATTEND, which skips the hidden keys. */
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

/* Beyond so many keys, the order of a sum has a level that an ATTEND lacks. The limit on a head
 * keeps the size of its scratch memory from overflowing. */
enum { MOST_KEYS = 1 << 28, DEEPEST_HEAD = 1 << 28 };

/* So few rows read each key too seldom to repay a copy that puts the keys side by side. */
enum { FEW_ROWS = 24 };

static bool takes_ranges(const cf_emitter *e, const cf_node *node, const int *in) {
    const int64_t *keys = cf_emitted(e, in[CF_ATTEND_KEYS])->shape.at;
    return node->dtype == CF_F32 && node->mode == (CF_ATTEND_SOFTMAX | CF_ATTEND_ZEROS) &&
           (in[CF_ATTEND_END] != ABSENT || in[CF_ATTEND_START] != ABSENT) &&
           in[CF_ATTEND_VALUES] != ABSENT && in[CF_ATTEND_SOFTCAP] == ABSENT &&
           in[CF_ATTEND_BIAS] == ABSENT && in[CF_ATTEND_MASK] == ABSENT &&
           in[CF_ATTEND_SINK] == ABSENT && keys[LENGTH] <= MOST_KEYS &&
           cf_max64(keys[DEPTH], node->shape.at[DEPTH]) <= DEEPEST_HEAD;
}

static int before_widening(const cf_emitter *e, int x) {
    const cf_node *node = cf_emitted(e, x);
    if (node->op != CF_OP_CAST || node->slot >= 0 || node->mode != CF_CAST_DEFAULT ||
        node->dtype != CF_F32)
        return x;
    const cf_dtype from = cf_emitted(e, node->in[0])->dtype;
    return from == CF_F16 || from == CF_BF16 ? node->in[0] : x;
}

/* An axis of one element repeats. */
static cf_attend_strides dense_strides(const cf_emitter *e, int x) {
    cf_dims shape = cf_emitted(e, x)->shape;
    int64_t strides[RANK] = {0}, dense = 1;
    for (int axis = shape.count - 1; axis >= 0; dense *= shape.at[axis--])
        strides[RANK - shape.count + axis] = shape.at[axis] > 1 ? dense : 0;
    return (cf_attend_strides){0, strides[BATCH], strides[HEADS], strides[LENGTH]};
}

/* The node in which keys or values can be read where they lie. */
static int stored_cache(const cf_emitter *e, int x, bool few_rows, cf_attend_strides *strides) {
    x = before_widening(e, x);
    *strides = dense_strides(e, x);
    const cf_node *node = cf_emitted(e, x);
    if (node->op != CF_OP_VIEW || node->slot >= 0) return x;
    const int64_t *view = node->attrs.at + 1;
    if (view[DEPTH] != 1 || (!few_rows && view[LENGTH] != node->shape.at[DEPTH])) return x;
    *strides = (cf_attend_strides){node->attrs.at[0], view[BATCH], view[HEADS], view[LENGTH]};
    return before_widening(e, node->in[0]);
}

/* That a hidden value has no effect, even if it is NaN, is a part of the op's meaning. So this is
 * used with fusion off too. */
static int attend_to_ranges(cf_emitter *e, const cf_node *node, const int *in) {
    const int64_t *keys = cf_emitted(e, in[CF_ATTEND_KEYS])->shape.at;
    const bool few_rows = node->shape.at[HEADS] / keys[HEADS] * node->shape.at[LENGTH] <= FEW_ROWS;
    cf_attend_attrs how = {node->attrs.at[1], keys[HEADS], keys[LENGTH], keys[DEPTH], {{0}}};
    int operands[] = {in[CF_ATTEND_QUERIES], in[CF_ATTEND_KEYS], in[CF_ATTEND_VALUES],
                      in[CF_ATTEND_END], in[CF_ATTEND_START]};
    if (operands[3] == ABSENT) operands[3] = cf_emit_number(e, CF_I32, (double)keys[LENGTH]);
    if (operands[4] == ABSENT) operands[4] = cf_emit_number(e, CF_I32, 0);
    for (size_t i = 0; i < CF_COUNT(operands); i++) {
        if (i == 1 || i == 2)
            operands[i] = stored_cache(e, operands[i], few_rows, &how.strides[i]);
        else
            how.strides[i] = dense_strides(e, operands[i]);
    }
    e->why = CF_WHY_TUNED;
    return cf_emit(e, (cf_node){.op = CF_OP_ATTEND,
                                .dtype = CF_F32,
                                .input_count = CF_COUNT(operands),
                                .in = operands,
                                .shape = node->shape,
                                .attrs = {sizeof how / sizeof(int64_t), (const void *)&how}});
}

int cf_decompose_attention(cf_emitter *e, const cf_node *node) {
    int in[CF_ATTEND_OPERANDS];
    for (int i = 0, next = 0; i < CF_ATTEND_OPERANDS; i++)
        in[i] = node->attrs.at[0] >> i & 1 ? node->in[next++] : ABSENT;
    if (takes_ranges(e, node, in)) return attend_to_ranges(e, node, in);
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
