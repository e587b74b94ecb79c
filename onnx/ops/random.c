/* Random tensors. A node with a seed gives the same values at every run, and one without gives new
 * ones. The standard does not fix the generator, so the values differ from other runtimes'. */
#include "onnx/ops/operands.h"
#include "onnx/recorder.h"

#include <string.h>

enum { UNIFORM, NORMAL };

static uint64_t seed_of(cf_import *node) {
    if (!cf_has_attr(node, "seed")) return cf_fresh_seed(node);
    const cf_recorder *recorder = node->recorder;
    if (recorder->mode == CF_RECORD_CONSTANTS && recorder->frame->graph != recorder->model->graph)
        cf_give_up_plan(node, "in a loop it draws new values at each iteration");
    double seed = cf_attr_float(node, "seed", 0);
    uint64_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return bits;
}

/* With an input, the result takes its shape, and by default its dtype. */
static cf_tensor *import_random(cf_import *node) {
    cf_device *device = cf_import_device(node);
    cf_dims shape = cf_has_input(node, 0) ? cf_input_shape(node, 0) : cf_attr_ints(node, "shape");
    cf_dtype dtype = cf_attr_dtype(node, "dtype", cf_input_dtype(node, 0));
    if (!cf_dtype_is_float(dtype))
        return cf_refuse(node, CF_ERR_DTYPE, "the result cannot be %s", cf_dtype_name(dtype));
    if (cf_variant(node) == NORMAL)
        return cf_random_normal(device, dtype, shape, cf_attr_float(node, "mean", 0),
                                cf_attr_float(node, "scale", 1), seed_of(node));
    return cf_random_uniform(device, dtype, shape, cf_float(cf_attr_float(node, "low", 0)),
                             cf_float(cf_attr_float(node, "high", 1)), seed_of(node));
}

static cf_tensor *import_bernoulli(cf_import *node) {
    return cf_random_bernoulli(cf_import_device(node),
                               cf_attr_dtype(node, "dtype", cf_input_dtype(node, 0)),
                               cf_input_shape(node, 0), cf_input(node, 0), seed_of(node));
}

/* A draw is the number of classes whose cumulative weight a uniform value has reached. */
static cf_tensor *import_multinomial(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, 2)) return NULL;
    cf_tensor *logits = converted(cf_input(node, 0), CF_F64);
    cf_tensor *bounds = insert_axis(cf_cumsum(cf_softmax(logits, 1), 1), 1);
    cf_dims shape = CF_DIMS(extent_of(logits, 0), count_attr(node, "sample_size", 1), 1);
    cf_tensor *draws = cf_random(cf_import_device(node), CF_F64, shape, seed_of(node));
    draws = cf_mul(draws, cf_slice(bounds, 2, -1, INT64_MAX, 1));
    cf_tensor *reached = cf_less_equal(cf_slice(bounds, 2, 0, -1, 1), draws);
    return converted(cf_sum(converted(reached, CF_I64), CF_DIMS(2), false),
                     cf_attr_dtype(node, "dtype", CF_I32));
}

#define SEEDED "dtype:i seed:f"

const cf_importer cf_random_importers[] = {
    {"RandomNormal", 1, {0, 0}, 1, SEEDED " mean:f scale:f shape:I!", import_random, NORMAL},
    {"RandomNormalLike", 1, {1, 1}, 1, SEEDED " mean:f scale:f", import_random, NORMAL},
    {"RandomUniform", 1, {0, 0}, 1, SEEDED " high:f low:f shape:I!", import_random, UNIFORM},
    {"RandomUniformLike", 1, {1, 1}, 1, SEEDED " high:f low:f", import_random, UNIFORM},
    {"Bernoulli", 15, {1, 1}, 1, SEEDED, import_bernoulli, 0},
    {"Multinomial", 7, {1, 1}, 1, SEEDED " sample_size:i", import_multinomial, 0},
    {0},
};
