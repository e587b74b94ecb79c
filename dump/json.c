/* The JSON format, which is the report itself. */
#include "dump/report.h"

#include <string.h>

static int append(const char *bytes, size_t size, void *out) {
    for (const char *bracket; (bracket = memchr(bytes, '<', size)); bytes = bracket + 1) {
        cf_write_bytes(out, bytes, (size_t)(bracket - bytes));
        cf_write(out, "\\u003c");
        size -= (size_t)(bracket - bytes) + 1;
    }
    cf_write_bytes(out, bytes, size);
    return 0;
}

void cf_write_json(cf_writer *out, const json_t *value) {
    size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6);
    if (json_dump_callback(value, append, out, flags) != 0) out->failed = true;
}

/* A line for each entry of a list, which suits grep and diff better than full indentation. */
cf_status cf_render_json(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    (void)options;
    const char *key, *separator = "{";
    json_t *value;
    json_object_foreach((json_t *)report, key, value) {
        cf_write(out, "%s\n \"%s\": ", separator, key);
        separator = ",";
        size_t count = json_array_size(value);
        for (size_t i = 0; i < count; i++) {
            cf_write(out, i ? ",\n  " : "[\n  ");
            cf_write_json(out, json_array_get(value, i));
        }
        if (count)
            cf_write(out, "\n ]");
        else
            cf_write_json(out, value);
    }
    cf_write(out, "\n}\n");
    return CF_OK;
}
