#include "cli/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

cli_text cli_print(const char *format, ...) {
    cli_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

void cli_append(cli_text *text, const char *format, ...) {
    size_t used = strlen(text->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof text->text - used, format, arguments);
    va_end(arguments);
}

/* The bytes of the harmless character at `at`, or 0 if there is none. Jansson judges the UTF-8. */
static size_t harmless_length(const char *at) {
    unsigned char lead = (unsigned char)at[0];
    if (lead < 0x80) return lead >= ' ' && lead != 0x7f;
    if (lead == 0xc2 && (unsigned char)at[1] < 0xa0) return 0; /* The C1 controls. */
    size_t length = strnlen(at, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
    json_t *valid = json_stringn(at, length);
    json_decref(valid);
    return valid ? length : 0;
}

cli_text cli_printable(const char *text) {
    cli_text result;
    char *out = result.text, *last = result.text + sizeof result.text - sizeof "\\xNN";
    while (*text && out <= last) {
        size_t length = harmless_length(text);
        if (length)
            out = mempcpy(out, text, length);
        else
            out += sprintf(out, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
    *out = '\0';
    return result;
}

static cli_text three_digits(double value, const char *unit) {
    return cli_print("%.*f %s", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value, unit);
}

cli_text cli_seconds(double seconds) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 0.9995 && unit + 1 < CLI_COUNT(units); unit++)
        seconds *= 1000;
    return three_digits(seconds, units[unit]);
}

cli_text cli_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < CLI_COUNT(units); unit++)
        bytes /= 1024;
    return unit ? three_digits(bytes, units[unit]) : cli_print("%.0f B", bytes);
}

cli_text cli_describe(const cf_tensor *tensor) {
    cf_dims shape = cf_tensor_shape(tensor);
    cli_text result = cli_print("%s[", cf_dtype_name(cf_tensor_dtype(tensor)));
    for (int i = 0; i < shape.count; i++)
        cli_append(&result, "%s%" PRId64, i ? "," : "", shape.at[i]);
    cli_append(&result, "]");
    return result;
}

bool cli_ends_with(const char *text, const char *end) {
    if (!text) return false;
    size_t length = strlen(text), tail = strlen(end);
    return length >= tail && strcasecmp(text + length - tail, end) == 0;
}

cli_text cli_join_path(const char *folder, const char *name) {
    return cli_print("%s%s%s", folder, cli_ends_with(folder, "/") ? "" : "/", name);
}
