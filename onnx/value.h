/* What flows along a model's edges while it is recorded. */
#ifndef CF_ONNX_VALUE_H
#define CF_ONNX_VALUE_H

#include "castfuse/session.h"
#include "core/arena.h"

#include <string.h>

/* A tensor of up to this many elements can live on the host. It is room for a list of pads. */
enum { CF_HOST_MOST = 2 * CF_MAX_RANK };

typedef enum { CF_VALUE_TENSOR, CF_VALUE_SEQUENCE, CF_VALUE_NOTHING } cf_value_kind;

/* A bit for each of the model's inputs. The last stands for all the later ones. */
typedef uint64_t cf_input_set;
static inline cf_input_set cf_input_bit(size_t index) {
    return (cf_input_set)1 << (index < 63 ? index : 63);
}

typedef struct cf_onnx_value {
    /* Borrowed, from a scope or from the model. NULL while only the host has the elements. */
    cf_tensor *tensor;
    /* A word for each element: the integer, or the bits of the double. NULL if not known. */
    const int64_t *host;
    cf_dims shape;
    int64_t size;
    cf_input_set sources; /* The inputs whose elements it depends on. */
    /* Only the recording that is filling this arena may fill in `tensor` or `host` later. To any
     * other the value is shared, or outlives what it would be given. */
    const cf_arena *home;
    /* Of a sequence: so many items, from the first, need no evaluation. Or else each iteration of a
     * loop would look at them all. */
    int settled_items;
    cf_dtype dtype;
    uint8_t kind;    /* cf_value_kind */
    bool stays_lazy; /* A broadcast, which costs more to store than to compute again. */
} cf_onnx_value;

/* These return NULL with the error set. */

/* Of a tensor or a sequence that carries no error. */
cf_onnx_value *cf_value_of_tensor(cf_arena *arena, cf_tensor *tensor);
/* The same, with the elements on the host too if they are few and at hand. */
cf_onnx_value *cf_value_with_host(cf_arena *arena, cf_tensor *tensor);
/* Copies the shape, and borrows the words. */
cf_onnx_value *cf_value_of_host(cf_arena *arena, cf_dtype dtype, cf_dims shape,
                                const int64_t *words);
/* A copy that borrows nothing but the tensor. */
cf_onnx_value *cf_value_copy(cf_arena *arena, const cf_onnx_value *value);

/* A new tensor with a host value's elements. */
cf_tensor *cf_tensor_of_host(cf_device *device, const cf_onnx_value *value);

/* Turns elements into words. A u64 past INT64_MAX wraps. */
void cf_load_words(cf_dtype dtype, const void *elements, int64_t count, int64_t *words);
/* Whether these words give back the elements' very bits, and order as they do. */
bool cf_words_are_exact(cf_dtype dtype, const int64_t *words, int64_t count);

static inline double cf_real_of_word(int64_t word) {
    double real;
    memcpy(&real, &word, sizeof real);
    return real;
}

static inline int64_t cf_word_of_real(double real) {
    int64_t word;
    memcpy(&word, &real, sizeof word);
    return word;
}

/* Converts one word as a default cast would. */
int64_t cf_cast_word(int64_t word, cf_dtype from, cf_dtype to);

/* "[2,3]", for messages: cf_show_dims(shape).text. */
typedef struct {
    char text[160];
} cf_dims_text;

cf_dims_text cf_show_dims(cf_dims dims);

static inline bool cf_same_dims(cf_dims a, cf_dims b) {
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0);
}

/* The product of the extents from `first` to before `end`, of a shape that is known to be valid. */
static inline int64_t cf_extent_of(cf_dims shape, int first, int end) {
    uint64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= (uint64_t)shape.at[axis];
    return (int64_t)product;
}

#endif
