#include "ops/strings.h"

#include "core/numeral.h"
#include "exec/library/library.h"

#include <string.h>

/* How much of a bad text an error shows. */
enum { MOST_QUOTED = 80 };

static const char *element_at(const cf_tensor *x, int64_t index) {
    return (const char *)cf_tensor_buffer(x)->data + index * cf_dtypes[x->dtype].size;
}

static cf_string string_at(const cf_tensor *x, int64_t index) {
    cf_string string;
    memcpy(&string, element_at(x, index), sizeof string);
    return string;
}

/* Where the element of `x` lies that broadcasts to a position of `shape`. */
static int64_t broadcast_index(const cf_tensor *x, cf_dims shape, int64_t position) {
    cf_region region;
    cf_region_broadcast(&region, x->shape, shape);
    return cf_region_offset(&region, position);
}

/* A result in the making, with `extra` bytes an element to spare after the elements. */
typedef struct {
    cf_device *device;
    cf_dtype dtype;
    cf_dims shape;
    int64_t size;
    cf_buffer *buffer;
} draft;

static bool begin(draft *result, cf_device *device, cf_dtype dtype, cf_dims shape, size_t extra) {
    *result = (draft){.device = device, .dtype = dtype, .shape = shape};
    if (cf_check_shape("strings", dtype, shape, &result->size) != CF_OK) return false;
    result->buffer = cf_buffer_new(device, (size_t)result->size * (cf_dtypes[dtype].size + extra));
    return result->buffer;
}

static cf_tensor *abandon(draft *result) {
    cf_buffer_release(result->buffer);
    return cf_poison_last();
}

/* A draft's strings point into other tensors, so their text is copied now. */
static cf_tensor *finish(draft *result) {
    if (result->dtype != CF_STRING)
        return cf_from_buffer(result->device, result->dtype, result->shape, result->buffer);
    cf_tensor *x = cf_from_data(result->device, CF_STRING, result->shape, result->buffer->data);
    cf_buffer_release(result->buffer);
    return x;
}

/* Evaluates the operands that are not strings. */
static cf_tensor *refuse_lazy(const char *name, cf_tensor *const *operands, size_t count) {
    cf_tensor *failed = cf_unusable(name, operands, count);
    for (size_t i = 0; !failed && i < count; i++) {
        if (operands[i]->symbolic)
            return cf_poison(CF_ERR_PLACEHOLDER,
                             "%s: an op on strings runs at once, but %s depends on a placeholder",
                             name, cf_describe(operands[i]).text);
        if (cf_eval(operands[i]) != CF_OK) return cf_poison_last();
    }
    return failed;
}

cf_tensor *cf_strings_view(cf_tensor *x, const cf_region *region) {
    cf_tensor *failed = refuse_lazy("view", &x, 1);
    if (failed) return failed;
    draft result;
    if (!begin(&result, x->device, CF_STRING, cf_extents_dims(&region->shape), 0))
        return cf_poison_last();
    cf_string *out = result.buffer->data;
    for (int64_t i = 0; i < result.size; i++)
        out[i] = string_at(x, cf_region_offset(region, i));
    return finish(&result);
}

cf_tensor *cf_strings_assemble(const cf_part *parts, size_t count, cf_dims shape) {
    for (size_t i = 0; i < count; i++) {
        cf_tensor *failed = refuse_lazy("assemble", &parts[i].x, 1);
        if (failed) return failed;
    }
    draft result;
    if (!begin(&result, parts[0].x->device, CF_STRING, shape, 0)) return cf_poison_last();
    cf_string *out = result.buffer->data;
    for (const cf_part *part = parts; part < parts + count; part++) {
        cf_dims extents = cf_extents_dims(&part->region.shape);
        for (int64_t i = cf_extent_product(extents, 0, extents.count); i--;)
            out[cf_region_offset(&part->region, i)] =
                string_at(part->x, broadcast_index(part->x, extents, i));
    }
    return finish(&result);
}

cf_tensor *cf_strings_where(cf_tensor *condition, cf_tensor *a, cf_tensor *b, cf_dims shape) {
    cf_tensor *failed = refuse_lazy("where", (cf_tensor *[]){condition, a, b}, 3);
    if (failed) return failed;
    draft result;
    if (!begin(&result, a->device, CF_STRING, shape, 0)) return cf_poison_last();
    cf_string *out = result.buffer->data;
    for (int64_t i = 0; i < result.size; i++) {
        cf_tensor *chosen = *element_at(condition, broadcast_index(condition, shape, i)) ? a : b;
        out[i] = string_at(chosen, broadcast_index(chosen, shape, i));
    }
    return finish(&result);
}

cf_tensor *cf_strings_compare(cf_tensor *a, cf_tensor *b, cf_dims shape, bool equal) {
    cf_tensor *failed = refuse_lazy(equal ? "equal" : "not_equal", (cf_tensor *[]){a, b}, 2);
    if (failed) return failed;
    draft result;
    if (!begin(&result, a->device, CF_BOOL, shape, 0)) return cf_poison_last();
    uint8_t *out = result.buffer->data;
    for (int64_t i = 0; i < result.size; i++) {
        cf_string x = string_at(a, broadcast_index(a, shape, i));
        cf_string y = string_at(b, broadcast_index(b, shape, i));
        out[i] = (x.size == y.size && (!x.size || memcmp(x.data, y.data, x.size) == 0)) == equal;
    }
    return finish(&result);
}

cf_tensor *cf_strings_index(const cf_recipe *recipe) {
    cf_tensor *failed =
        refuse_lazy(cf_ops[recipe->op].name, recipe->in, (size_t)recipe->input_count);
    if (failed) return failed;
    draft result;
    if (!begin(&result, recipe->in[0]->device, CF_STRING, recipe->shape, 0))
        return cf_poison_last();
    cf_library_call call = {.op = recipe->op,
                            .mode = recipe->mode,
                            .attrs = recipe->attrs,
                            .out = {result.buffer->data, CF_STRING, result.shape, result.size}};
    for (int i = 0; i < recipe->input_count; i++) {
        const cf_tensor *x = recipe->in[i];
        call.in[i] = (cf_array){cf_tensor_buffer(x)->data, x->dtype, x->shape, x->size};
    }
    cf_context context = {.isa = CF_ISA_BASELINE, .threads = 1};
    return cf_library_run(&call, &context) == CF_OK ? finish(&result) : abandon(&result);
}

/* Text has no bits to wrap, so an integer that does not fit is an error unless the cast saturates.
 */
static const char *parse_element(cf_string text, cf_dtype to, cf_cast_mode mode,
                                 cf_rounding rounding, uint8_t *out) {
    cf_number number;
    if (!cf_numeral_parse(text, to, &number)) return "is not a number";
    if (to == CF_F8E8M0)
        *out = cf_number_to_e8m0(number, mode, rounding);
    else if (!cf_number_store(number, to, mode == CF_CAST_SATURATE ? mode : CF_CAST_CHECKED, out))
        return "does not fit";
    return NULL;
}

cf_tensor *cf_strings_parse(cf_tensor *x, cf_dtype to, cf_cast_mode mode, cf_rounding rounding) {
    cf_tensor *failed = refuse_lazy("cast", &x, 1);
    if (failed) return failed;
    draft result;
    if (!begin(&result, x->device, to, x->shape, 0)) return cf_poison_last();
    uint8_t *out = result.buffer->data;
    for (int64_t i = 0; i < result.size; i++, out += cf_dtypes[to].size) {
        cf_string text = string_at(x, i);
        const char *fault = parse_element(text, to, mode, rounding, out);
        if (!fault) continue;
        bool cut = text.size > MOST_QUOTED;
        cf_fail(CF_ERR_VALUE, "cast: string to %s: \"%.*s%s\" at index %lld %s", cf_dtypes[to].name,
                cut ? MOST_QUOTED : (int)text.size, text.size ? text.data : "", cut ? "..." : "",
                (long long)i, fault);
        return abandon(&result);
    }
    return finish(&result);
}

cf_tensor *cf_strings_format(cf_tensor *x) {
    cf_tensor *failed = refuse_lazy("cast", &x, 1);
    if (failed) return failed;
    draft result;
    if (!begin(&result, x->device, CF_STRING, x->shape, sizeof(cf_numeral)))
        return cf_poison_last();
    cf_string *out = result.buffer->data;
    cf_numeral *numerals = (cf_numeral *)(out + result.size);
    for (int64_t i = 0; i < result.size; i++) {
        numerals[i] = cf_numeral_of(cf_number_load(x->dtype, element_at(x, i)), x->dtype);
        out[i] = (cf_string){numerals[i].text, strlen(numerals[i].text)};
    }
    return finish(&result);
}
