/* Classification losses, over scores of [batch, classes, ...]. */
#include "onnx/ops/operands.h"

enum { MEAN, SUM, NONE };

/* The variant says whether the input is raw scores, and not log-probabilities yet. */
static cf_tensor *import_loss(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, CF_MAX_RANK) || !cf_expect_integers(node, 1)) return NULL;
    cf_tensor *x = cf_input(node, 0), *logs = widened(x);
    dim_list samples = {1, {extent_of(x, 0)}};
    append_all(&samples, extents_from(x, 2));
    if (!cf_expect_extents(node, 1, as_dims(&samples)) ||
        !cf_expect_extents(node, 2, CF_DIMS(extent_of(x, 1))))
        return NULL;
    if (cf_variant(node)) {
        logs = cf_log_softmax(logs, 1);
        cf_set_output(node, 1, cast_like(logs, x));
    }
    cf_tensor *labels = converted(cf_input(node, 1), CF_I64);
    cf_tensor *counted = cf_ones(cf_import_device(node), CF_BOOL, as_dims(&samples));
    if (cf_has_attr(node, "ignore_index")) {
        counted = cf_not_equal(labels, cf_int(cf_attr_int(node, "ignore_index", 0)));
        labels = cf_where(counted, labels, cf_int(0));
    }
    labels = never_negative(labels);
    cf_tensor *weights = cast_like(counted, logs);
    if (cf_has_input(node, 2))
        weights = cf_mul(weights, cast_like(cf_select(cf_input(node, 2), 0, labels), logs));
    cf_tensor *picked = entry_of(cf_gather(logs, 1, insert_axis(labels, 1)), 1, 0);
    cf_tensor *loss = cf_where(counted, cf_mul(cf_neg(picked), weights), cf_float(0));
    int reduction = cf_attr_choice(node, "reduction", "mean sum none");
    if (reduction != NONE) loss = cf_sum(loss, CF_NO_DIMS, false);
    if (reduction == MEAN) loss = cf_div(loss, cf_sum(weights, CF_NO_DIMS, false));
    return cast_like(loss, x);
}

const cf_importer cf_loss_importers[] = {
    {"NegativeLogLikelihoodLoss", 12, {2, 3}, 1, "ignore_index:i reduction:s", import_loss, false},
    {"SoftmaxCrossEntropyLoss", 12, {2, 3}, 2, "ignore_index:i reduction:s", import_loss, true},
    {0},
};
