/* Lines of a report, returned by value: cf_line_seconds(t).text. What does not fit is cut. */
#ifndef CF_GATE_LINE_H
#define CF_GATE_LINE_H

#include "core/error.h"
#include "core/integers.h"

#define CF_PRINTF(at) __attribute__((format(printf, at, at + 1)))

typedef struct {
    char text[4096];
} cf_line;

cf_line cf_line_of(const char *format, ...) CF_PRINTF(1);
void cf_line_add(cf_line *line, const char *format, ...) CF_PRINTF(2);

/* Valid UTF-8 on one line, that cannot steer a terminal. */
cf_line cf_line_plain(const char *text);

cf_line cf_line_seconds(double seconds); /* "1.25 ms" */
cf_line cf_line_bytes(double bytes);     /* "3.00 MiB" */
cf_line cf_line_count(double count);     /* "1.25 G" */

/* Sets CF_ERR_FORMAT with the message, and returns false. */
bool cf_malformed(const char *format, ...) CF_PRINTF(1);

#endif
