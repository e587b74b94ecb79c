/* Einsum, as matrix products from left to right. */
#include "ops/host.h"

#include <inttypes.h>
#include <string.h>

/* A label is a letter, in the order of ASCII, or one of the axes that "..." stands for. */
enum { LETTERS = 52, LABELS = LETTERS + CF_MAX_RANK };

typedef struct {
    cf_tensor *tensor;
    dim_list labels;
} einsum_term;

/* What is known of each label. */
typedef struct {
    int64_t extents[LABELS];
    int uses[LABELS];  /* By the terms still to come, and by the result. */
    bool seen[LABELS]; /* In an input. */
    int hidden_axes;   /* The most that an ellipsis stands for. */
} einsum_labels;

static int position_of(const dim_list *labels, int64_t label) {
    for (int i = 0; i < labels->count; i++)
        if (labels->at[i] == label) return i;
    return -1;
}

static int letter_label(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    return c >= 'a' && c <= 'z' ? 26 + c - 'a' : -1;
}

/* Reads one term's subscripts, with `hidden` axes for an ellipsis, and returns where they end. */
static const char *parse_term(const char *text, int hidden, dim_list *labels) {
    *labels = (dim_list){0};
    for (bool ellipsis = false;; text++) {
        if (letter_label(*text) >= 0) {
            append(labels, letter_label(*text));
        } else if (!ellipsis && strncmp(text, "...", 3) == 0) {
            for (int i = 0; i < hidden; i++)
                append(labels, LABELS - hidden + i);
            ellipsis = true;
            text += 2;
        } else if (*text != ' ') {
            return text;
        }
    }
}

/* Reads the subscripts of one operand, and moves *text past them. */
static cf_status read_input(const char **text, size_t index, einsum_term *term,
                            einsum_labels *known) {
    cf_tensor *x = term->tensor;
    if (index > 0 && *(*text)++ != ',')
        return cf_fail(CF_ERR_FORMAT, "einsum: the equation has no term for input %zu", index);
    parse_term(*text, 0, &term->labels);
    int hidden = (int)cf_max64(rank_of(x) - term->labels.count, 0);
    *text = parse_term(*text, hidden, &term->labels);
    if (term->labels.count != rank_of(x))
        return cf_fail(CF_ERR_SHAPE, "einsum: the equation gives input %zu %d axes, but it has %d",
                       index, term->labels.count, rank_of(x));
    if (hidden > known->hidden_axes) known->hidden_axes = hidden;
    for (int axis = 0; axis < rank_of(x); axis++) {
        int64_t label = term->labels.at[axis], extent = extent_of(x, axis);
        int64_t *agreed = &known->extents[label];
        if (!known->seen[label] || *agreed == 1) *agreed = extent;
        if (extent != 1 && extent != *agreed)
            return cf_fail(CF_ERR_SHAPE,
                           "einsum: axis %d of input %zu has an extent of %" PRId64
                           ", not %" PRId64,
                           axis, index, extent, *agreed);
        known->seen[label] = true;
        known->uses[label]++;
    }
    return CF_OK;
}

/* With no arrow, the result has the ellipsis and then each letter that stands once. */
static cf_status read_result(const char *text, einsum_labels *known, dim_list *labels) {
    if (strncmp(text, "->", 2) == 0) {
        text = parse_term(text + 2, known->hidden_axes, labels);
    } else {
        parse_term("...", known->hidden_axes, labels);
        for (int label = 0; label < LETTERS; label++)
            if (known->uses[label] == 1) append(labels, label);
    }
    if (*text)
        return cf_fail(CF_ERR_FORMAT, "einsum: the equation does not fit the inputs at \"%.200s\"",
                       text);
    for (int i = 0; i < labels->count; i++) {
        if (!known->seen[labels->at[i]] || position_of(labels, labels->at[i]) != i)
            return cf_fail(CF_ERR_FORMAT,
                           "einsum: the equation's result has a new or repeated letter");
        known->uses[labels->at[i]]++;
    }
    return CF_OK;
}

/* Takes diagonals and drops the axes that broadcast, so that each label stands at most once, and
 * with its full extent. The term no longer counts as still to come. */
static einsum_term take_term(einsum_term term, einsum_labels *known) {
    dim_list labels = {0}, shape = {0}, strides = {0};
    bool diagonal = false;
    for (int axis = 0; axis < term.labels.count; axis++) {
        int64_t label = term.labels.at[axis];
        known->uses[label]--;
        if (extent_of(term.tensor, axis) == 1) continue;
        int64_t stride = cf_product_of(extents_from(term.tensor, axis + 1));
        int earlier = position_of(&labels, label);
        if (earlier >= 0) {
            strides.at[earlier] += cf_tensor_size(term.tensor) ? stride : 0;
            diagonal = true;
            continue;
        }
        append(&labels, label);
        append(&shape, known->extents[label]);
        append(&strides, stride);
    }
    return (einsum_term){diagonal
                             ? cf_as_strided(term.tensor, as_dims(&shape), as_dims(&strides), 0)
                             : cf_reshape(term.tensor, as_dims(&shape)),
                         labels};
}

/* Sums over the labels that neither `partner` nor anything later needs. */
static einsum_term sum_unneeded(einsum_term term, const dim_list *partner,
                                const einsum_labels *known) {
    dim_list kept = {0}, axes = {0};
    for (int axis = 0; axis < term.labels.count; axis++) {
        int64_t label = term.labels.at[axis];
        if (known->uses[label] || position_of(partner, label) >= 0)
            append(&kept, label);
        else
            append(&axes, axis);
    }
    if (axes.count == 0) return term;
    return (einsum_term){cf_sum(cf_widened_if_float(term.tensor), as_dims(&axes), false), kept};
}

static dim_list extents_for(const dim_list *labels, const einsum_labels *known) {
    dim_list shape = {0};
    for (int i = 0; i < labels->count; i++)
        append(&shape, known->extents[labels->at[i]]);
    return shape;
}

/* The term with its axes in the order of those of `labels` that it has. */
static cf_tensor *arranged(const einsum_term *term, const dim_list *labels) {
    dim_list order = {0};
    for (int i = 0; i < labels->count; i++) {
        int axis = position_of(&term->labels, labels->at[i]);
        if (axis >= 0) append(&order, axis);
    }
    return cf_permute(term->tensor, as_dims(&order));
}

static dim_list chained(const dim_list *a, const dim_list *b, const dim_list *c) {
    dim_list all = *a;
    append_all(&all, as_dims(b));
    append_all(&all, as_dims(c));
    return all;
}

static cf_tensor *as_matrices(const einsum_term *term, const dim_list *batch, const dim_list *rows,
                              const dim_list *columns) {
    dim_list labels = chained(batch, rows, columns);
    cf_tensor *x = merge_axes(arranged(term, &labels), batch->count + rows->count, labels.count);
    return merge_axes(x, batch->count, batch->count + rows->count);
}

static einsum_term contract(einsum_term a, einsum_term b, const einsum_labels *known) {
    a = sum_unneeded(a, &b.labels, known);
    b = sum_unneeded(b, &a.labels, known);
    dim_list batch = {0}, rows = {0}, inner = {0}, columns = {0};
    for (int i = 0; i < a.labels.count; i++) {
        int64_t label = a.labels.at[i];
        bool shared = position_of(&b.labels, label) >= 0;
        append(!shared ? &rows : known->uses[label] ? &batch : &inner, label);
    }
    for (int i = 0; i < b.labels.count; i++)
        if (position_of(&a.labels, b.labels.at[i]) < 0) append(&columns, b.labels.at[i]);
    cf_tensor *left = cf_widened_if_float(as_matrices(&a, &batch, &rows, &inner));
    cf_tensor *right = cf_widened_if_float(as_matrices(&b, &batch, &inner, &columns));
    cf_tensor *product = extent_of(left, -1) == 1 ? cf_mul(left, right) : cf_matmul(left, right);
    dim_list labels = chained(&batch, &rows, &columns), shape = extents_for(&labels, known);
    return (einsum_term){cf_reshape(product, as_dims(&shape)), labels};
}

static cf_tensor *einsum(const char *text, cf_tensor *const *operands, size_t count) {
    if (!text || !count)
        return cf_poison(CF_ERR_ARGUMENT, "einsum: needs an equation and an operand");
    cf_common common;
    cf_tensor *failed = cf_reject_mix("einsum", operands, count, 0, CF_TAKES_NUMBERS, &common);
    if (failed) return failed;
    einsum_term *terms = cf_scope_memory(common.device, (int64_t)count, sizeof *terms);
    if (!terms) return cf_poison_last();
    einsum_labels known = {0};
    for (size_t i = 0; i < count; i++) {
        terms[i].tensor = cf_operand_as("einsum", operands[i], common);
        if (cf_tensor_status(terms[i].tensor) != CF_OK ||
            read_input(&text, i, &terms[i], &known) != CF_OK)
            return cf_poison_last();
    }
    dim_list labels;
    if (read_result(text, &known, &labels) != CF_OK) return cf_poison_last();
    einsum_term result = take_term(terms[0], &known);
    for (size_t i = 1; i < count; i++)
        result = contract(result, take_term(terms[i], &known), &known);
    result = sum_unneeded(result, &labels, &known);
    dim_list shape = extents_for(&labels, &known);
    return cf_as(cf_reshape(arranged(&result, &labels), as_dims(&shape)), common.dtype);
}

cf_tensor *cf_einsum(const char *equation, cf_tensor *const *operands, size_t count) {
    cf_composite op = cf_composite_begin();
    return cf_composite_end(op, einsum(equation, operands, count));
}
