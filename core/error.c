#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct {
    cf_status status;
    char message[CF_ERROR_BYTES];
} last;

cf_status cf_fail(cf_status status, const char *format, ...) {
    char message[CF_ERROR_BYTES]; /* Apart, because an argument may be the last message. */
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof message, format, arguments) >= (int)sizeof message)
        memcpy(message + sizeof message - sizeof "...", "...", sizeof "...");
    va_end(arguments);
    memcpy(last.message, message, strlen(message) + 1);
    return last.status = status;
}

cf_status cf_last_status(void) { return last.status; }
const char *cf_last_error(void) { return last.message; }
