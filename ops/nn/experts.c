/* A mixture of experts: choosing them, and products that read only the chosen ones. */
#include "exec/matmul/blocks/formats.h"
#include "exec/matmul/quantized.h"
#include "ops/composite.h"
#include "ops/linalg/product.h"

static cf_indexed route(cf_tensor *logits, cf_tensor *weights, int64_t k, bool normalize) {
    if (cf_check_operand("route", "the logits", logits, CF_TAKES_FLOAT, 2, 2) != CF_OK ||
        cf_check_optional("route", "the weights", weights, CF_TAKES_FLOAT, logits->shape) !=
            CF_OK ||
        cf_check_range("route", "k", k, 1, extent_of(logits, 1)) != CF_OK)
        return (cf_indexed){cf_poison_last(), NULL};
    cf_tensor *wide = cf_working_float(logits), *chosen = cf_argtopk(wide, k, 1, true);
    cf_tensor *shares =
        cf_gather(weights ? cf_as_like(weights, wide) : cf_softmax(wide, 1), 1, chosen);
    if (normalize) {
        cf_tensor *total = cf_sum(shares, CF_DIMS(1), true);
        shares = cf_where(cf_equal(total, cf_float(0)), total, cf_div(shares, total));
    }
    return (cf_indexed){cf_as(shares, logits->dtype), chosen};
}

cf_indexed cf_route(cf_tensor *logits, cf_tensor *weights, int64_t k, bool normalize) {
    cf_composite op = cf_composite_begin();
    cf_indexed y = route(logits, weights, k, normalize);
    cf_composite_end_all(op, (cf_tensor * *[]){&y.values, &y.indices}, 2);
    return y;
}

static const char name[] = "grouped_matmul";

/* A product's arguments. The stacks are the weights, and then any scales and zero points. */
typedef struct {
    cf_tensor *x, *groups, *bias, *stacks[3];
    bool transposed;
    cf_dims attrs;
} grouping;

static int64_t columns_of(const grouping *g) {
    return extent_of(g->stacks[0], g->transposed ? 1 : 2);
}

/* The weights have been checked. */
static cf_status check(const grouping *g) {
    CF_TRY(cf_check_operand(name, "the groups", g->groups, CF_TAKES_INT, 2, 2));
    int64_t rows = extent_of(g->groups, 0), choices = extent_of(g->groups, 1);
    CF_TRY(cf_check_shaped(name, "the input", g->x, CF_TAKES_FLOAT,
                           rank_of(g->x) == 3 ? CF_DIMS(rows, choices, -1) : CF_DIMS(rows, -1)));
    cf_common common;
    cf_tensor *failed = cf_reject_mix(name, (cf_tensor *[]){g->x, g->stacks[0], g->groups}, 3, 2,
                                      CF_TAKES_INT, &common);
    if (failed) return cf_tensor_status(failed);
    return cf_check_optional(name, "the bias", g->bias, CF_TAKES_FLOAT,
                             CF_DIMS(extent_of(g->stacks[0], 0), columns_of(g)));
}

/* Sorted by their groups, the rows that share a matrix lie together. Gives [rows * choices, n]. */
static cf_tensor *multiply_in_order(const grouping *g, cf_tensor *x, cf_tensor *groups) {
    cf_indexed sorted = cf_sort_with_indices(groups, 0, false);
    cf_tensor *rows =
        rank_of(x) == 3 ? cf_select(merge_axes(x, 0, 2), 0, sorted.indices)
                        : cf_select(x, 0, cf_div(sorted.indices, cf_int(extent_of(g->groups, 1))));
    cf_tensor *in[] = {rows, sorted.values, g->stacks[0], g->stacks[1], g->stacks[2]};
    cf_tensor *failed = cf_unusable(name, in, 2);
    if (failed) return failed;
    cf_tensor *products = cf_record(&(cf_recipe){.op = CF_OP_GROUPED,
                                                 .dtype = x->dtype,
                                                 .mode = g->transposed,
                                                 .shape = CF_DIMS(g->groups->size, columns_of(g)),
                                                 .attrs = g->attrs,
                                                 .in = in,
                                                 .input_count = 3 + !!in[3] + !!in[4]});
    return cf_select(products, 0, cf_argsort(sorted.indices, 0, false));
}

static cf_tensor *multiply(const grouping *g) {
    cf_tensor *weights = g->stacks[0];
    cf_tensor *x = weights->dtype == CF_F64 ? cf_as(g->x, CF_F64) : cf_working_float(g->x);
    cf_tensor *groups = cf_checked_positions(merge_axes(g->groups, 0, 2), extent_of(weights, 0));
    cf_tensor *in[] = {g->x, groups, weights, g->stacks[1], g->stacks[2]};
    cf_tensor *failed = cf_unusable(name, (cf_tensor *[]){x, groups}, 2);
    if (failed) return failed;
    cf_tensor *y =
        x->size && groups->size && weights->size
            ? multiply_in_order(g, x, groups)
            : cf_empty_product(in, CF_COUNT(in), x->dtype, CF_DIMS(groups->size, columns_of(g)));
    if (g->bias) y = cf_plus_optional(y, cf_select(g->bias, 0, groups));
    return cf_as(split_axis(y, 0, g->groups->shape), g->x->dtype);
}

cf_tensor *cf_grouped_matmul(cf_tensor *x, cf_tensor *groups, cf_tensor *weights, cf_tensor *bias,
                             bool transposed) {
    grouping g = {x, groups, bias, {weights}, transposed, CF_NO_DIMS};
    int64_t k = extent_of(x, -1);
    cf_composite op = cf_composite_begin();
    if (cf_check_operand(name, "the input", x, CF_TAKES_FLOAT, 2, 3) != CF_OK ||
        cf_check_shaped(name, "the weights", weights, CF_TAKES_FLOAT,
                        transposed ? CF_DIMS(-1, -1, k) : CF_DIMS(-1, k, -1)) != CF_OK ||
        check(&g) != CF_OK)
        return cf_composite_fail(op);
    return cf_composite_end(op, multiply(&g));
}

static cf_status check_stacks(const grouping *g, int bits, int64_t block) {
    cf_tensor *packed = g->stacks[0], *scales = g->stacks[1], *zeros = g->stacks[2];
    CF_TRY(cf_check_operand(name, "the input", g->x, CF_TAKES_FLOAT, 2, 3));
    CF_TRY(cf_check_operand(name, "the weights", packed, CF_TAKES_INT, 4, 4));
    CF_TRY(cf_check_range(name, "the number of matrices", extent_of(packed, 0), 1, INT64_MAX));
    CF_TRY(cf_check_shaped(name, "the scales", scales, CF_TAKES_FLOAT, extents_of(packed, 0, 3)));
    CF_TRY(cf_check_optional(name, "the zero points", zeros, CF_TAKES_NUMBERS, scales->shape));
    /* Whatever one product would refuse. */
    return cf_tensor_status(cf_matmul_blocks(g->x, entry_of(packed, 0, 0), entry_of(scales, 0, 0),
                                             zeros ? entry_of(zeros, 0, 0) : NULL, bits, block));
}

cf_tensor *cf_grouped_matmul_blocks(cf_tensor *x, cf_tensor *groups, cf_tensor *packed,
                                    cf_tensor *scales, cf_tensor *zeros, cf_tensor *bias, int bits,
                                    int64_t block) {
    const int64_t attrs[CF_BLOCKS_ATTRS] = {
        [CF_BLOCKS_FORMAT] = cf_format_of_bits(bits, zeros != NULL), [CF_BLOCKS_LENGTH] = block};
    grouping g = {
        x, groups, bias, {packed, scales, zeros}, true, cf_dims_of(attrs, CF_COUNT(attrs))};
    cf_composite op = cf_composite_begin();
    if (check_stacks(&g, bits, block) != CF_OK || check(&g) != CF_OK) return cf_composite_fail(op);
    return cf_composite_end(op, multiply(&g));
}
