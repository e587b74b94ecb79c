#include "cli/utf8_stream.h"

#include "cli/text.h"

#include <jansson.h>

void utf8_stream_end(utf8_stream *stream) {
    size_t size = stream->held_count;
    if (!size) return;
    stream->held[size] = '\0';
    stream->held_count = 0;
    json_t *valid = json_stringn(stream->held, size);
    if (!valid)
        fputs("\xef\xbf\xbd", stream->out);
    else if (stream->escapes && *stream->held != '\n' && *stream->held != '\t')
        fputs(cli_printable(stream->held).text, stream->out);
    else
        fwrite(stream->held, 1, size, stream->out);
    json_decref(valid);
}

void utf8_stream_write(utf8_stream *stream, cf_string piece) {
    for (size_t i = 0; i < piece.size; i++) {
        if ((piece.data[i] & 0xc0) != 0x80) utf8_stream_end(stream);
        stream->held[stream->held_count++] = piece.data[i];
        unsigned char lead = (unsigned char)*stream->held;
        size_t length = lead < 0xc2 || lead > 0xf4 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        if (stream->held_count == length) utf8_stream_end(stream);
    }
}
