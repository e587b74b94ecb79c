/* Text that grows. A zeroed cf_writer is an empty one. After a failure it takes nothing more, so
 * only cf_writer_finish needs a check. */
#ifndef CF_DUMP_WRITER_H
#define CF_DUMP_WRITER_H

#include "castfuse/base.h"

typedef struct {
    char *text;
    size_t size, room;
    bool failed;
} cf_writer;

void cf_write_bytes(cf_writer *out, const char *bytes, size_t size);
void cf_write(cf_writer *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A name may be any bytes. Each that is not part of a UTF-8 character is written as \xNN. */
void cf_write_utf8(cf_writer *out, const char *name);

/* The same, and also spells out what could break a line, steer a terminal or reorder the text. */
void cf_write_plain(cf_writer *out, const char *name);

/* Three digits and a unit, in any locale: "1.50 MiB", "12.5 us". */
void cf_write_size(cf_writer *out, double bytes);
void cf_write_time(cf_writer *out, double seconds);
void cf_write_figure(cf_writer *out, double value, const char *unit);

/* Hands the text, with a terminator, to the caller to free, and empties the writer. NULL on
 * failure, with the error set. */
char *cf_writer_finish(cf_writer *out);

#endif
