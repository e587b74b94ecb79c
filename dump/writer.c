#include "dump/writer.h"

#include "core/memory.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool make_room(cf_writer *out, size_t size) {
    if (!out->failed && out->size + size + 1 > out->room)
        out->failed = cf_reserve(&out->text, &out->room, out->size + size + 64, 1) != CF_OK;
    return !out->failed;
}

void cf_write_bytes(cf_writer *out, const char *bytes, size_t size) {
    if (!make_room(out, size)) return;
    memcpy(out->text + out->size, bytes, size);
    out->text[out->size += size] = '\0';
}

void cf_write(cf_writer *out, const char *format, ...) {
    va_list first, second;
    va_start(first, format);
    va_copy(second, first);
    int size = vsnprintf(NULL, 0, format, first);
    if (size >= 0 && make_room(out, (size_t)size))
        out->size += (size_t)vsnprintf(out->text + out->size, (size_t)size + 1, format, second);
    va_end(second);
    va_end(first);
}

/* The length of the character at `at`, or 0 if it is not well-formed. */
static size_t decode(const unsigned char *at, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = at[0];
    if (at[0] < 0x80) return 1;
    if (at[0] < 0xc0 || at[0] > 0xf4) return 0;
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    *code &= 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (at[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Controls, line separators, the marks that change direction, and the two that XML forbids. */
static bool is_disruptive(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

static void write_name(cf_writer *out, const char *name, bool plain) {
    const char *pending = name;
    while (*name) {
        uint32_t code;
        size_t length = decode((const unsigned char *)name, &code);
        if (length && !(plain && is_disruptive(code))) {
            name += length;
            continue;
        }
        cf_write_bytes(out, pending, (size_t)(name - pending));
        if (length > 1)
            cf_write(out, "\\u%04x", (unsigned)code);
        else
            cf_write(out, "\\x%02x", (unsigned char)*name);
        pending = name += length ? length : 1;
    }
    cf_write_bytes(out, pending, (size_t)(name - pending));
}

void cf_write_utf8(cf_writer *out, const char *name) { write_name(out, name, false); }
void cf_write_plain(cf_writer *out, const char *name) { write_name(out, name, true); }

/* By whole numbers, since the host's locale decides what %f puts for the point. */
void cf_write_figure(cf_writer *out, double value, const char *unit) {
    int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    double scale = pow(10, decimals), units = round(value * scale);
    cf_write(out, "%.0f", floor(units / scale));
    if (decimals) cf_write(out, ".%0*.0f", decimals, fmod(units, scale));
    cf_write(out, "%s", unit);
}

void cf_write_size(cf_writer *out, double bytes) {
    static const char *const units[] = {" KiB", " MiB", " GiB", " TiB"};
    int power = bytes < 1024 ? 0 : bytes >= 0x1p40 ? 4 : ilogb(bytes) / 10;
    if (power)
        cf_write_figure(out, ldexp(bytes, -10 * power), units[power - 1]);
    else
        cf_write(out, "%.0f B", bytes);
}

void cf_write_time(cf_writer *out, double seconds) {
    if (seconds >= 1)
        cf_write_figure(out, seconds, " s");
    else if (seconds >= 1e-3)
        cf_write_figure(out, seconds * 1e3, " ms");
    else
        cf_write_figure(out, seconds * 1e6, " us");
}

char *cf_writer_finish(cf_writer *out) {
    cf_write_bytes(out, "", 0);
    char *text = out->failed ? NULL : out->text;
    if (out->failed) cf_free(out->text);
    *out = (cf_writer){0};
    return text;
}
