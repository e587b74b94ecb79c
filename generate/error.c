#include "generate/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char message[2048];
static _Thread_local cf_status cause;

bool gen_fail_with(cf_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cause = status;
    return false;
}

const char *gen_error(void) { return message; }
cf_status gen_status(void) { return cause; }

bool gen_ok(cf_status status) {
    return status == CF_OK || gen_fail_with(status, "%s", cf_last_error());
}

void *gen_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        gen_fail_with(CF_ERR_MEMORY, "out of memory, for %zu items of %zu bytes", count, size);
    return memory;
}
