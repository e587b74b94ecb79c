#include "gate/outputs.h"

#include "castfuse/ops.h"
#include "core/memory.h"
#include "gate/report.h"

#include <math.h>
#include <string.h>

/* Inputs that differ by less are the same values, rounded to another dtype. */
#define ROUNDING 0.01

typedef struct {
    const char *obstacle; /* Why they cannot be compared, or NULL. */
    int64_t differing, not_finite;
    double largest, relative, cosine; /* Over the elements that are finite in both. */
} difference;

static const char *obstacle_between(const cf_tensor *a, const cf_tensor *b) {
    if (!a || !b) return "only one of the two has it";
    if (cf_tensor_is_sequence(a) || cf_tensor_is_sequence(b)) return "it is a sequence";
    if (cf_tensor_dtype(a) == CF_STRING || cf_tensor_dtype(b) == CF_STRING) return "it is text";
    cf_dims x = cf_tensor_shape(a), y = cf_tensor_shape(b);
    bool same = x.count == y.count;
    for (int axis = 0; same && axis < x.count; axis++)
        same = x.at[axis] == y.at[axis];
    return same ? NULL : "the shapes differ";
}

static difference difference_of(const double *got, const double *want, int64_t count) {
    difference d = {0};
    long double gap = 0, dot = 0, got_square = 0, want_square = 0; /* Squares may pass a double. */
    for (int64_t i = 0; i < count; i++) {
        bool differs = got[i] != want[i] && !(isnan(got[i]) && isnan(want[i]));
        d.differing += differs;
        if (!isfinite(got[i]) || !isfinite(want[i])) {
            d.not_finite += differs;
            continue;
        }
        long double x = got[i], y = want[i];
        d.largest = fmax(d.largest, fabs(got[i] - want[i]));
        gap += (x - y) * (x - y);
        dot += x * y;
        got_square += x * x;
        want_square += y * y;
    }
    d.relative = gap == 0 ? 0 : (double)sqrtl(gap / (want_square > 0 ? want_square : got_square));
    d.cosine = gap == 0 ? 1 : dot == 0 ? 0 : (double)(dot / sqrtl(got_square * want_square));
    return d;
}

static cf_status compare_tensors(cf_tensor *got, cf_tensor *want, difference *d) {
    *d = (difference){.obstacle = obstacle_between(got, want)};
    if (d->obstacle) return CF_OK;
    int64_t count = cf_tensor_size(got);
    double *values = cf_calloc(2 * (size_t)count + 1, sizeof *values);
    if (!values) return CF_ERR_MEMORY;
    size_t bytes = (size_t)count * sizeof *values;
    cf_scope *scope = cf_scope_open();
    cf_status status = cf_read(cf_cast(got, CF_F64), values, bytes);
    if (status == CF_OK) status = cf_read(cf_cast(want, CF_F64), values + count, bytes);
    cf_scope_close(scope);
    if (status == CF_OK) *d = difference_of(values, values + count, count);
    cf_free(values);
    return status;
}

typedef const cf_port *port_fn(const cf_session *session, size_t index);

/* The reference's port of the same name, or else the one in the same place; `count` for none. */
static size_t counterpart(const cf_subject *s, const cf_subject *reference, port_fn *port_at,
                          size_t index, size_t count) {
    const cf_port *own = port_at(s->given.session, index), *other;
    for (size_t i = 0; own && (other = port_at(reference->given.session, i)); i++)
        if (strcmp(cf_port_name(own), cf_port_name(other)) == 0) return i;
    return index < count ? index : count;
}

static cf_status compare_inputs(const cf_subject *s, const cf_subject *reference) {
    bool same = true;
    for (size_t i = 0; same && i < s->input_count; i++) {
        size_t at = counterpart(s, reference, cf_session_input, i, reference->input_count);
        cf_tensor *own = s->given.inputs[i];
        cf_tensor *other = at < reference->input_count ? reference->given.inputs[at] : NULL;
        if (!own || !other) continue;
        difference d;
        CF_TRY(compare_tensors(own, other, &d));
        same = d.obstacle ? cf_tensor_is_sequence(own) || cf_tensor_dtype(own) == CF_STRING
                          : d.relative < ROUNDING && !d.not_finite;
    }
    return cf_tree_put(s->row, "same_inputs", json_boolean(same));
}

static json_t *entry_for(const cf_subject *s, size_t index, const difference *d) {
    const cf_port *port = cf_session_output(s->given.session, index);
    cf_line name = port ? cf_line_plain(cf_port_name(port)) : cf_line_of("%zu", index);
    if (d->obstacle) return json_pack("{ss ss}", "name", name.text, "not_compared", d->obstacle);
    return json_pack("{ss sI sI sf sf sf}", "name", name.text, "differing",
                     (json_int_t)d->differing, "not_finite", (json_int_t)d->not_finite,
                     "largest_difference", fmin(d->largest, 1e308), "relative_error",
                     fmin(d->relative, 1e308), "cosine", d->cosine);
}

/* `want` has a NULL after the reference's outputs. */
static cf_status compare_runs(const cf_subject *s, const cf_subject *reference, cf_tensor **got,
                              cf_tensor **want) {
    CF_TRY(cf_subject_run(s, got));
    CF_TRY(cf_subject_run(reference, want));
    CF_TRY(cf_tree_put(s->row, "outputs", json_array()));
    for (size_t i = 0; i < s->output_count; i++) {
        size_t at = counterpart(s, reference, cf_session_output, i, reference->output_count);
        difference d;
        CF_TRY(compare_tensors(got[i], want[at], &d));
        CF_TRY(cf_tree_append(cf_tree_at(s->row, "outputs"), entry_for(s, i, &d)));
    }
    return compare_inputs(s, reference);
}

cf_status cf_compare_outputs(const cf_subject *s, const cf_subject *reference) {
    if (!cf_subject_has_outputs(s) || !cf_subject_has_outputs(reference)) return CF_OK;
    cf_tensor **outputs = cf_calloc(s->output_count + reference->output_count + 1, sizeof *outputs);
    if (!outputs) return CF_ERR_MEMORY;
    cf_scope *scope = cf_scope_open();
    cf_status status = compare_runs(s, reference, outputs, outputs + s->output_count);
    cf_scope_close(scope);
    cf_free(outputs);
    return status;
}
