/* What the operands and attrs of an ATTENTION node are. All its floats are f32, or all f64. */
#ifndef CF_GRAPH_ATTENTION_H
#define CF_GRAPH_ATTENTION_H

#include <stdint.h>

/* The operands, in order. Any but the first three may be left out. */
typedef enum {
    CF_ATTEND_QUERIES, /* [batch, heads, queries, d] */
    CF_ATTEND_KEYS,    /* [batch, key heads, keys, d] */
    CF_ATTEND_SCALE,   /* A scalar. */
    CF_ATTEND_SOFTCAP, /* A scalar. */
    CF_ATTEND_BIAS,    /* This and the next three broadcast to the scores. */
    CF_ATTEND_MASK,
    CF_ATTEND_END,   /* For each query, the integer position of the first key that is too late, */
    CF_ATTEND_START, /* and that of the first that is not too early. */
    CF_ATTEND_SINK,  /* One more score for each head. */
    /* [batch, key heads, keys, any]. Without them the result is the scores. */
    CF_ATTEND_VALUES,
    CF_ATTEND_OPERANDS
} cf_attention_operand;

/* The attrs are a bit for each operand that is there, and the bits of the scale as an f32. These
 * flags are the mode. */
enum {
    CF_ATTEND_SOFTMAX = 1,
    CF_ATTEND_ZEROS = 2 /* A query that sees no key has weights of 0, and not NaN. */
};

/* An ATTEND reads f32 queries, then keys and values of f32, f16 or bf16, and then the i32 end and
 * start of each query's keys. Each is seen through strides, in elements, and has a dense last axis.
 * The result is f32, in the shape of an ATTENTION's. These are its attrs. */
typedef struct {
    int64_t offset, batch, head, position;
} cf_attend_strides;

typedef struct {
    int64_t scale; /* The bits of an f32. */
    int64_t key_heads, keys, depth;
    cf_attend_strides strides[5];
} cf_attend_attrs;

#endif
