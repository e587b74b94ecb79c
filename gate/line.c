#include "gate/line.h"

#include "dump/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

cf_line cf_line_of(const char *format, ...) {
    cf_line line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    return line;
}

void cf_line_add(cf_line *line, const char *format, ...) {
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + used, sizeof line->text - used, format, arguments);
    va_end(arguments);
}

static cf_line written(cf_writer *out) {
    char *text = cf_writer_finish(out);
    size_t length = text ? strnlen(text, sizeof(cf_line) - 1) : 0;
    while (length && (text[length] & 0xc0) == 0x80) /* A character is not cut in two. */
        length--;
    cf_line line = cf_line_of("%.*s", (int)length, text ? text : "");
    cf_free(text);
    return line;
}

cf_line cf_line_plain(const char *text) {
    cf_writer out = {0};
    cf_write_plain(&out, text);
    return written(&out);
}

cf_line cf_line_seconds(double seconds) {
    cf_writer out = {0};
    if (seconds < 1e-6)
        cf_write_figure(&out, seconds * 1e9, " ns");
    else
        cf_write_time(&out, seconds);
    return written(&out);
}

cf_line cf_line_bytes(double bytes) {
    cf_writer out = {0};
    cf_write_size(&out, bytes);
    return written(&out);
}

cf_line cf_line_count(double count) {
    static const char *const units[] = {" k", " M", " G", " T"};
    if (count < 1000) return cf_line_of("%.0f", count);
    size_t unit = 0;
    for (count /= 1000; count >= 1000 && unit + 1 < CF_COUNT(units); unit++)
        count /= 1000;
    cf_writer out = {0};
    cf_write_figure(&out, count, units[unit]);
    return written(&out);
}

bool cf_malformed(const char *format, ...) {
    char message[CF_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cf_fail(CF_ERR_FORMAT, "%s", message);
    return false;
}
