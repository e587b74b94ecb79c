/* A tensor is a node of the lazy graph. */
#ifndef CF_GRAPH_TENSOR_H
#define CF_GRAPH_TENSOR_H

#include "castfuse/tensor.h"
#include "core/buffer.h"
#include "core/slab.h"
#include "graph/extents.h"
#include "graph/op.h"

/* Immutable, shared text. */
typedef struct cf_text {
    atomic_int_least64_t refs;
    char chars[];
} cf_text;

cf_text *cf_text_new(cf_slabs *slabs, const char *chars); /* NULL on failure. */
cf_text *cf_text_retain(cf_text *text);                   /* These two accept NULL. */
void cf_text_release(cf_text *text);

struct cf_tensor {
    atomic_int_least64_t refs;
    cf_op op;
    cf_dtype dtype;
    cf_status status; /* Not CF_OK in a tensor that carries an error, whose message is `label`. */
    uint8_t mode;
    bool symbolic;
    uint8_t loop_depth; /* Of the innermost loop whose body it must stay in, or 0. */
    bool computed;      /* A NaN in it may come from arithmetic, and so have any payload. */
    bool headroom;      /* As in cf_node. */
    bool was_half;      /* It only widens and moves f16 values. */
    /* A product would take it as integers, so it keeps its operands even when it is evaluated, and
     * is never a leaf. */
    bool dequantized;
    /* Its values are infinite where they did not fit f16, and its one operand has them as f32. Set
     * before `buffer` is. */
    bool overflowed;
    cf_dims shape;
    cf_dims attrs;
    int64_t size;
    cf_device *device;           /* NULL in a bare number: a DATA of f64, i64, u64 or bool. */
    _Atomic(cf_buffer *) buffer; /* Its values, published once. */

    /* Evaluation on another thread may drop the operands at any time, so these belong to
     * CF_LOCK_GRAPH, and no op looks at them while it records. */
    cf_text *label;
    int input_count;
    int mark; /* A walk's own; 0 between walks. */
    cf_tensor **in;

    cf_tensor *next_dead; /* Used only while it is being freed. */
};

/* What to record. `device` may be left NULL when there are operands. */
typedef struct {
    cf_op op;
    cf_dtype dtype;
    int mode;
    cf_dims shape;
    cf_dims attrs;
    cf_tensor *const *in;
    int input_count;
    cf_device *device;
    bool asked_for; /* A cast that is no rounding inside an op. */
} cf_recipe;

/* Makes a node, owned as any op's result is. It passes on an operand's error, and refuses operands
 * on different devices or on none, and a shape that is negative or too large. Everything else is
 * for the caller to have checked. */
cf_tensor *cf_record(const cf_recipe *recipe);

/* The node alone, with no check of its operands. The caller owns it; NULL on failure. */
cf_tensor *cf_node_new(const cf_recipe *recipe);

/* A DATA tensor that takes over the reference to `buffer`, even when it fails. A NULL buffer gives
 * the thread's latest error. */
cf_tensor *cf_from_buffer(cf_device *device, cf_dtype dtype, cf_dims shape, cf_buffer *buffer);

/* A tensor that carries an error: a new one, or the thread's latest. */
cf_tensor *cf_poison(cf_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
cf_tensor *cf_poison_last(void);

/* The error that needs no memory. It is never freed, so nobody has to own it. */
cf_tensor *cf_out_of_memory(void);

/* Returns an existing tensor as an op's result: with a new reference, for the scope or the caller.
 */
cf_tensor *cf_result(cf_tensor *tensor);

/* As cf_result, but takes over a reference that the caller has. */
cf_tensor *cf_scope_adopt(cf_tensor *tensor);

/* Makes sure that the next `count` tensors can be adopted. */
cf_status cf_scope_reserve(size_t count);

/* Where this thread's open scopes make their nodes; NULL if none is open. */
cf_slabs *cf_scope_slabs(void);

/* The label that cf_scope_label set, borrowed; or NULL. */
cf_text *cf_scope_current_label(void);

/* NULL if every operand can be used. Otherwise the result that the op `name` should return: the
 * first operand's error, or one about an operand that is NULL or a sequence. */
cf_tensor *cf_unusable(const char *name, cf_tensor *const *operands, size_t count);

/* Checks the rank, the extents and that the bytes fit an int64_t, and counts the elements. */
cf_status cf_check_shape(const char *name, cf_dtype dtype, cf_dims shape, int64_t *size);

/* "f32[2,3]", for messages: cf_describe(x).text. */
typedef struct {
    char text[128];
} cf_description;

cf_description cf_describe_shape(cf_dtype dtype, cf_dims shape);
static inline cf_description cf_describe(const cf_tensor *tensor) {
    return cf_describe_shape(tensor->dtype, tensor->shape);
}

static inline cf_buffer *cf_tensor_buffer(const cf_tensor *tensor) {
    return atomic_load_explicit(&tensor->buffer, memory_order_acquire);
}

/* Gives the tensor its values, unless another thread has, and lets go of its operands. Takes over
 * the reference to `buffer`, and that to `carried`: NULL, or what an `overflowed` one keeps. */
void cf_publish(cf_tensor *tensor, cf_buffer *buffer, cf_tensor *carried);

#endif
