/* Writes text that arrives in pieces, which may end in the middle of a character. */
#ifndef CF_CLI_UTF8_STREAM_H
#define CF_CLI_UTF8_STREAM_H

#include "castfuse/dtype.h"

#include <stdio.h>

/* What it writes is valid UTF-8, with U+FFFD for what was not. */
typedef struct {
    FILE *out;
    bool escapes; /* Control characters, which could steer a terminal, become \xNN. */
    char held[5];
    size_t held_count;
} utf8_stream;

void utf8_stream_write(utf8_stream *stream, cf_string piece);
void utf8_stream_end(utf8_stream *stream);

#endif
