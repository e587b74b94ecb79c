#include "cli/values.h"

#include "castfuse/ops.h"
#include "castfuse/session.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 8, SHOWN_CHARACTERS = 200 };

/* A cosine alone cannot see a result that is scaled. */
#define COSINE_SCALE_SLACK 0.05

static const void *elements_as(cf_tensor *tensor, cf_dtype dtype) {
    const void *data;
    if (dtype != cf_tensor_dtype(tensor)) tensor = cf_cast(tensor, dtype);
    if (!cli_ok(cf_data(tensor, &data))) return NULL;
    return data ? data : "";
}

static cli_text show_element(cf_tensor *tensor, int64_t index) {
    cf_dtype dtype = cf_tensor_dtype(tensor);
    const char *all = elements_as(tensor, dtype);
    if (!all) return cli_print("?");
    cf_tensor *one = cf_from_data(cf_tensor_device(tensor), dtype, CF_NO_DIMS,
                                  all + index * cf_dtype_size(dtype));
    const cf_string *text = elements_as(one, CF_STRING);
    if (!text) return cli_print("?");
    const char *quote = dtype == CF_STRING ? "\"" : "";
    int length = text->size < SHOWN_CHARACTERS ? (int)text->size : SHOWN_CHARACTERS;
    return cli_printable(
        cli_print("%s%.*s%s", quote, length, length ? text->data : "", quote).text);
}

cli_text cli_show_value(cf_tensor *value, bool elements) {
    if (!value) return cli_print("absent");
    if (cf_tensor_is_sequence(value))
        return cli_print("a sequence of %zu", cf_sequence_length(value));
    cli_text text = cli_describe(value);
    if (!elements) return text;
    int64_t size = cf_tensor_size(value);
    cli_append(&text, " = [");
    for (int64_t i = 0; i < size && i < SHOWN_ELEMENTS; i++)
        cli_append(&text, "%s%s", i ? ", " : "", show_element(value, i).text);
    cli_append(&text, size > SHOWN_ELEMENTS ? ", ...]" : "]");
    return text;
}

/* What JSON has no number for is a string. */
static json_t *element_json(cf_dtype wide, const void *data, int64_t i) {
    if (wide == CF_BOOL) return json_boolean(((const uint8_t *)data)[i]);
    if (wide == CF_STRING) {
        cf_string text = ((const cf_string *)data)[i];
        json_t *valid = json_stringn(text.size ? text.data : "", text.size);
        return valid ? valid
                     : json_string(
                           cli_printable(cli_print("%.*s", (int)text.size, text.data).text).text);
    }
    union {
        double real;
        int64_t whole;
    } value;
    memcpy(&value, (const char *)data + i * sizeof value, sizeof value);
    if (wide == CF_U64 && value.whole < 0) return json_sprintf("%" PRIu64, (uint64_t)value.whole);
    if (wide != CF_F64) return json_integer(value.whole);
    if (isfinite(value.real)) return json_real(value.real);
    return json_string(isnan(value.real) ? "NaN" : value.real > 0 ? "Infinity" : "-Infinity");
}

static json_t *tensor_json(cf_tensor *tensor, bool elements) {
    cf_dtype dtype = cf_tensor_dtype(tensor), wide = dtype;
    if (cf_dtype_is_float(dtype)) wide = CF_F64;
    if (cf_dtype_is_integer(dtype) && dtype != CF_U64) wide = CF_I64;
    const void *data = elements ? elements_as(tensor, wide) : NULL;
    if (elements && !data) return NULL;
    json_t *shape = json_array(), *values = elements ? json_array() : NULL;
    for (int i = 0; i < cf_tensor_shape(tensor).count; i++)
        json_array_append_new(shape, json_integer(cf_tensor_shape(tensor).at[i]));
    for (int64_t i = 0; elements && i < cf_tensor_size(tensor); i++)
        json_array_append_new(values, element_json(wide, data, i));
    return json_pack("{ss so so*}", "dtype", cf_dtype_name(dtype), "shape", shape, "values",
                     values);
}

json_t *cli_value_json(cf_tensor *value, bool elements) {
    if (!value) return json_pack("{sb}", "absent", true);
    if (!cf_tensor_is_sequence(value)) return tensor_json(value, elements);
    json_t *items = json_array();
    for (size_t i = 0; i < cf_sequence_length(value); i++) {
        if (json_array_append_new(items, tensor_json(cf_sequence_item(value, i), elements)) == 0)
            continue;
        json_decref(items);
        return NULL;
    }
    return json_pack("{so}", "sequence", items);
}

typedef struct {
    int64_t wrong, first_wrong;
    double largest_gap, dot, got_squared, want_squared;
} tally;

static void count_wrong(tally *t, int64_t index) {
    if (t->wrong++ == 0) t->first_wrong = index;
}

static void tally_float(tally *t, int64_t index, double got, double want,
                        const cli_tolerance *tolerance) {
    if (!isfinite(got) || !isfinite(want)) {
        if (got != want && !(isnan(got) && isnan(want))) count_wrong(t, index);
        return;
    }
    double gap = fabs(got - want);
    t->largest_gap = fmax(t->largest_gap, gap);
    t->dot += got * want;
    t->got_squared += got * got;
    t->want_squared += want * want;
    if (tolerance->exact
            ? got != want || !signbit(got) != !signbit(want)
            : tolerance->cosine < 0 && gap > tolerance->atol + tolerance->rtol * fabs(want))
        count_wrong(t, index);
}

static bool same_element(cf_dtype dtype, const char *got, const char *want) {
    if (dtype != CF_STRING) return memcmp(got, want, cf_dtype_size(dtype)) == 0;
    const cf_string *a = (const cf_string *)got, *b = (const cf_string *)want;
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

static bool tally_tensors(cf_tensor *got, cf_tensor *want, const cli_tolerance *tolerance,
                          tally *t) {
    cf_dtype dtype = cf_dtype_is_float(cf_tensor_dtype(got)) ? CF_F64 : cf_tensor_dtype(got);
    const char *ours = elements_as(got, dtype), *theirs = elements_as(want, dtype);
    if (!ours || !theirs) return false;
    size_t step = cf_dtype_size(dtype);
    for (int64_t i = 0, size = cf_tensor_size(got); i < size; i++, ours += step, theirs += step) {
        if (dtype == CF_F64) {
            double a, b;
            memcpy(&a, ours, sizeof a);
            memcpy(&b, theirs, sizeof b);
            tally_float(t, i, a, b, tolerance);
        } else if (!same_element(dtype, ours, theirs)) {
            count_wrong(t, i);
        }
    }
    return true;
}

static cli_text position(cf_dims shape, int64_t index) {
    cli_text text = {""};
    for (int axis = shape.count; axis-- > 0; index /= shape.at[axis])
        text = cli_print("%s%" PRId64 "%s", axis ? "," : "", index % shape.at[axis], text.text);
    return text;
}

static bool check_tensors(cf_tensor *got, cf_tensor *want, const cli_tolerance *tolerance,
                          cli_match *match) {
    tally t = {0};
    if (!tally_tensors(got, want, tolerance, &t)) return false;
    *match = (cli_match){t.wrong == 0, {""}};
    if (t.wrong)
        match->detail = cli_print(
            "%" PRId64 " of %" PRId64 " differ; [%s] is %s, not %s", t.wrong, cf_tensor_size(got),
            position(cf_tensor_shape(got), t.first_wrong).text,
            show_element(got, t.first_wrong).text, show_element(want, t.first_wrong).text);
    if (t.largest_gap == 0) {
        if (!t.wrong) match->detail = cli_print("equal");
        return true;
    }
    double cosine = t.dot / (sqrt(t.got_squared) * sqrt(t.want_squared));
    double scale = sqrt(t.got_squared / t.want_squared);
    cli_append(&match->detail, "%slargest difference %.3g, cosine %.8f", t.wrong ? "; " : "",
               t.largest_gap, cosine);
    if (tolerance->cosine < 0) return true;
    cli_append(&match->detail, ", norm %.4f times the expected", scale);
    match->matches &= cosine >= tolerance->cosine && fabs(scale - 1) < COSINE_SCALE_SLACK;
    return true;
}

/* Recurses once, for a sequence's tensors. */
bool cli_check_value(cf_tensor *got, cf_tensor *want, const cli_tolerance *tolerance,
                     cli_match *match) {
    cli_text ours = cli_show_value(got, false), theirs = cli_show_value(want, false);
    *match = (cli_match){strcmp(ours.text, theirs.text) == 0, {"equal"}};
    if (!match->matches) match->detail = cli_print("it is %s, not %s", ours.text, theirs.text);
    if (!match->matches || !got) return true;
    if (!cf_tensor_is_sequence(got)) return check_tensors(got, want, tolerance, match);
    for (size_t i = 0; match->matches && i < cf_sequence_length(got); i++) {
        if (!cli_check_value(cf_sequence_item(got, i), cf_sequence_item(want, i), tolerance, match))
            return false;
        match->detail = match->matches ? cli_print("every item matches")
                                       : cli_print("item %zu: %s", i, match->detail.text);
    }
    return true;
}
