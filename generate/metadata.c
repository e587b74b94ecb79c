#include "generate/metadata.h"

#include "castfuse/ops.h"
#include "generate/error.h"

#include <stdio.h>

/* NULL if the file lacks it. */
static cf_tensor *find(const cf_weights *file, const char *prefix, const char *name) {
    char key[256];
    snprintf(key, sizeof key, "%s.%s", prefix, name);
    cf_tensor *value = cf_weights_metadata(file, key);
    return cf_tensor_status(value) == CF_ERR_ARGUMENT ? NULL : value;
}

bool metadata_number(const cf_weights *file, const char *prefix, const char *name, double *value) {
    cf_tensor *found = find(file, prefix, name);
    if (!found) return true;
    if (cf_tensor_size(found) != 1 || cf_tensor_dtype(found) == CF_STRING)
        return gen_fail("%s.%s must be one number", prefix, name);
    return gen_ok(cf_read(cf_cast(found, CF_F64), value, sizeof *value));
}

bool metadata_text(const cf_weights *file, const char *prefix, const char *name,
                   const char **text) {
    cf_tensor *found = find(file, prefix, name);
    if (!found) return true;
    if (cf_tensor_size(found) != 1 || cf_tensor_dtype(found) != CF_STRING)
        return gen_fail("%s.%s must be one string", prefix, name);
    cf_string string;
    if (!gen_ok(cf_read(found, &string, sizeof string))) return false;
    *text = string.data;
    return true;
}

bool metadata_list(const cf_weights *file, const char *key, cf_dtype dtype, const void **items,
                   size_t *count) {
    cf_tensor *found = cf_weights_metadata(file, key);
    if (!gen_ok(cf_data(found, items))) return false;
    *count = (size_t)cf_tensor_size(found);
    return cf_tensor_dtype(found) == dtype ||
           gen_fail("%s must be a list of %s", key, cf_dtype_name(dtype));
}
