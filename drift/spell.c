#include "drift/spell.h"

#include <math.h>
#include <string.h>

static const char *name_of_non_finite(double value) {
    return isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
}

/* Jansson writes a point whatever the host's locale says. */
void cf_write_number(cf_writer *out, double value, int digits) {
    if (!isfinite(value)) {
        cf_write(out, "%s", name_of_non_finite(value));
        return;
    }
    char text[32];
    json_t *real = json_real(value);
    size_t size =
        json_dumpb(real, text, sizeof text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits));
    json_decref(real);
    out->failed |= size == 0;
    cf_write_bytes(out, text, size > 2 && !memcmp(text + size - 2, ".0", 2) ? size - 2 : size);
}

void cf_write_percent(cf_writer *out, double share, int width) {
    size_t start = out->size;
    if (share >= 100)
        cf_write(out, ">9999%%");
    else if (share > 0 && share < 5e-5)
        cf_write(out, "<0.01%%");
    else
        cf_write_figure(out, 100 * share, "%");
    int used = (int)(out->size - start);
    if (used < width) cf_write(out, "%*s", width - used, "");
}

json_t *cf_name_json(const char *name) {
    cf_writer words = {0};
    cf_write_utf8(&words, name);
    char *text = cf_writer_finish(&words);
    json_t *string = text ? json_string(text) : NULL;
    cf_free(text);
    return string;
}

json_t *cf_number_json(double value) {
    return isfinite(value) ? json_real(value) : json_string(name_of_non_finite(value));
}

json_t *cf_appended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0) return list;
    json_decref(list);
    return NULL;
}

static int write_piece(const char *bytes, size_t size, void *out) {
    cf_write_bytes(out, bytes, size);
    return 0;
}

void cf_write_quoted(cf_writer *out, const char *name) {
    json_t *string = cf_name_json(name);
    size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII;
    out->failed |= !string || json_dump_callback(string, write_piece, out, flags) != 0;
    json_decref(string);
}
