#include "core/refs.h"
#include "graph/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

cf_text *cf_text_new(cf_slabs *slabs, const char *chars) {
    size_t bytes = strlen(chars) + 1;
    cf_text *text = cf_slab_alloc(slabs, sizeof *text + bytes);
    if (!text) return NULL;
    atomic_init(&text->refs, 1);
    memcpy(text->chars, chars, bytes);
    return text;
}

cf_text *cf_text_retain(cf_text *text) {
    if (text) cf_refs_add(&text->refs);
    return text;
}

void cf_text_release(cf_text *text) {
    if (text && cf_refs_drop(&text->refs)) cf_slab_free(text);
}

cf_description cf_describe_shape(cf_dtype dtype, cf_dims shape) {
    enum { LONGEST_END = sizeof ",-9223372036854775808,...]" };
    cf_description out;
    char *at = out.text, *end = out.text + sizeof out.text;
    at +=
        snprintf(at, sizeof out.text, "%s[", cf_dtype_is_valid(dtype) ? cf_dtype_name(dtype) : "");
    int axis = 0;
    for (; axis < shape.count && end - at >= LONGEST_END; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? "," : "", shape.at[axis]);
    snprintf(at, (size_t)(end - at), "%s]", axis < shape.count ? ",..." : "");
    return out;
}
