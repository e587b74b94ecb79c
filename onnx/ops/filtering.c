/* The ops that keep as many elements as their values decide. They read those values on the host. */
#include "onnx/ops/operands.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static cf_tensor *index_vector(cf_import *node, const int64_t *values, int64_t count) {
    return cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(count), values);
}

/* The row-major positions of the elements that are not zero, with room for `lists` times as many.
 * NULL on failure. */
static int64_t *true_positions(cf_import *node, cf_tensor *x, int lists, int64_t *count) {
    enum { RUN = 64 };
    const unsigned char *flags = cf_host_data(node, converted(x, CF_BOOL));
    if (cf_import_failed(node)) return NULL;
    int64_t size = cf_tensor_size(x), found = 0;
    for (int64_t i = 0; i < size; i++)
        found += flags[i] != 0;
    *count = found;
    int64_t *positions = cf_scratch(node, (size_t)(lists * found) + 1, sizeof *positions);
    int64_t *next = positions;
    for (int64_t first = 0; positions && first < size; first += RUN) {
        int64_t end = cf_min64(first + RUN, size);
        if (end - first == RUN && memcmp(flags + first, (const char[RUN]){0}, RUN) == 0) continue;
        /* No CPU could predict a branch on a mask, so each position is written, and may be kept. */
        for (int64_t i = first; i < end; i++) {
            *next = i;
            next += flags[i] != 0;
        }
    }
    return positions;
}

static cf_tensor *import_non_zero(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    int rank = rank_of(x);
    int64_t count, *coordinates = true_positions(node, x, rank ? rank : 1, &count);
    if (!coordinates) return NULL;
    /* What is left of a position, once the later axes are divided out, is the first coordinate. */
    for (int axis = rank - 1; axis > 0; axis--) {
        int64_t extent = extent_of(x, axis);
        /* Quicker than dividing, and the half keeps it exact for any position below 2^50. */
        double inverse = 1 / (double)cf_max64(extent, 1);
        for (int64_t i = 0; i < count; i++) {
            int64_t rest = (int64_t)(((double)coordinates[i] + 0.5) * inverse);
            coordinates[axis * count + i] = coordinates[i] - rest * extent;
            coordinates[i] = rest;
        }
    }
    return cf_from_data(cf_import_device(node), CF_I64, CF_DIMS(rank, count), coordinates);
}

/* The first input, flattened unless the node names an axis. */
static cf_tensor *operand_and_axis(cf_import *node, int *axis) {
    cf_tensor *x = cf_input(node, 0);
    if (!cf_has_attr(node, "axis")) x = merge_axes(x, 0, CF_MAX_RANK);
    *axis = cf_axis_in(node, cf_attr_int(node, "axis", 0), rank_of(x));
    return x;
}

/* A condition that is longer than the axis says nothing past its end. */
static cf_tensor *import_compress(cf_import *node) {
    if (!cf_expect_rank(node, 1, 1, 1)) return NULL;
    int axis;
    cf_tensor *x = operand_and_axis(node, &axis);
    cf_tensor *condition = part_of(cf_input(node, 1), 0, 0, extent_of(x, axis));
    int64_t count, *positions = true_positions(node, condition, 1, &count);
    return positions ? cf_select(x, axis, index_vector(node, positions, count)) : NULL;
}

/* Rows of f64, i64, u64 or strings. */
typedef struct {
    const char *data;
    cf_dtype dtype;
    int64_t length;
} row_table;

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* NaNs are equal to each other, and come last. */
static int compare_elements(cf_dtype dtype, const char *left, const char *right) {
    union {
        double real;
        int64_t integer;
        uint64_t natural;
        cf_string text;
    } a, b;
    memcpy(&a, left, cf_dtype_size(dtype));
    memcpy(&b, right, cf_dtype_size(dtype));
    if (dtype == CF_I64) return ORDER(a.integer, b.integer);
    if (dtype == CF_U64) return ORDER(a.natural, b.natural);
    if (dtype == CF_F64)
        return isunordered(a.real, b.real) ? !isnan(b.real) - !isnan(a.real)
                                           : ORDER(a.real, b.real);
    size_t shared = a.text.size < b.text.size ? a.text.size : b.text.size;
    int order = shared ? memcmp(a.text.data, b.text.data, shared) : 0;
    return order ? order : ORDER(a.text.size, b.text.size);
}

static int compare_rows(const row_table *table, int64_t a, int64_t b) {
    int64_t size = (int64_t)cf_dtype_size(table->dtype);
    int order = 0;
    for (int64_t i = 0; i < table->length && order == 0; i++)
        order = compare_elements(table->dtype, table->data + (a * table->length + i) * size,
                                 table->data + (b * table->length + i) * size);
    return order;
}

static int by_row_then_position(const void *left, const void *right, void *table) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = compare_rows(table, a, b);
    return order ? order : ORDER(a, b);
}

static row_table rows_along(cf_import *node, cf_tensor *x, int axis) {
    cf_dtype dtype = cf_tensor_dtype(x);
    if (dtype != CF_STRING && dtype != CF_U64) dtype = cf_dtype_is_float(dtype) ? CF_F64 : CF_I64;
    cf_tensor *rows = converted(cf_move_axis(x, axis, 0), dtype);
    return (row_table){cf_host_data(node, rows), dtype, cf_product_of(extents_from(rows, 1))};
}

/* The variant is true for com.microsoft, which does not sort, and has no output of the indices. */
static cf_tensor *import_unique(cf_import *node) {
    int axis, microsoft = cf_variant(node);
    cf_tensor *x = operand_and_axis(node, &axis);
    row_table table = rows_along(node, x, axis);
    int64_t count = extent_of(x, axis), distinct = 0;
    bool sorted = cf_attr_flag(node, "sorted", !microsoft);
    int64_t *order = cf_scratch(node, (size_t)count + 1, 5 * sizeof *order);
    if (cf_import_failed(node)) return NULL;
    int64_t *first_equal = order + count, *firsts = order + 2 * count;
    int64_t *inverse = order + 3 * count, *counts = order + 4 * count;
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, by_row_then_position, &table);
    for (int64_t i = 0; i < count; i++) {
        bool repeats = i > 0 && compare_rows(&table, order[i - 1], order[i]) == 0;
        first_equal[order[i]] = repeats ? first_equal[order[i - 1]] : order[i];
    }
    /* In either order of visiting, a row's first occurrence comes before its repeats. */
    for (int64_t i = 0; i < count; i++) {
        int64_t row = sorted ? order[i] : i;
        if (first_equal[row] == row) {
            firsts[distinct] = row;
            inverse[row] = distinct++;
        }
        inverse[row] = inverse[first_equal[row]];
        counts[inverse[row]]++;
    }
    cf_tensor *indices = index_vector(node, firsts, distinct);
    if (!microsoft) cf_set_output(node, 1, indices);
    cf_set_output(node, 2 - microsoft, index_vector(node, inverse, count));
    cf_set_output(node, 3 - microsoft, index_vector(node, counts, distinct));
    return cf_select(x, axis, indices);
}

const cf_importer cf_filtering_importers[] = {
    {"NonZero", 9, {1, 1}, 1, "", import_non_zero, 0},
    {"Compress", 9, {2, 2}, 1, "axis:i", import_compress, 0},
    {"Unique", 11, {1, 1}, 4, "axis:i sorted:i", import_unique, 0},
    {"com.microsoft.Unique", 1, {1, 1}, 3, "", import_unique, true},
    {0},
};
