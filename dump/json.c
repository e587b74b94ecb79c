/* The two formats that are JSON: the report itself, and kernel times in Chrome's trace format. */
#include "core/integers.h"
#include "dump/report.h"

#include <math.h>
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

static void write_microseconds(cf_writer *out, const char *key, long long nanoseconds) {
    cf_write(out, ", \"%s\": %lld.%03lld", key, nanoseconds / 1000, nanoseconds % 1000);
}

/* The median times, end to end. */
cf_status cf_render_trace(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    static const char *const details[] = {"executor", "names",         "ops", "bytes",
                                          "flops",    "gb_per_second", "why"};
    (void)options;
    const json_t *kernels = json_object_get(report, "kernels");
    long long start = 0;
    cf_write(out, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        long long duration = llround(cf_member_number(kernel, "seconds") * 1e9);
        cf_write(out, "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"cat\": \"%s\", \"name\": ",
                 i ? "," : "", cf_member_text(kernel, "kind"));
        cf_write_json(out, json_object_get(kernel, "name"));
        write_microseconds(out, "ts", start);
        write_microseconds(out, "dur", duration);
        for (size_t d = 0; d < CF_COUNT(details); d++) {
            cf_write(out, "%s\"%s\": ", d ? ", " : ", \"args\": {", details[d]);
            cf_write_json(out, json_object_get(kernel, details[d]));
        }
        cf_write(out, "}}");
        start += duration;
    }
    cf_write(out, "\n]}\n");
    return CF_OK;
}
