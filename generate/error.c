#include "generate/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char message[2048];

bool gen_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return false;
}

const char *gen_error(void) { return message; }

bool gen_ok(cf_status status) { return status == CF_OK || gen_fail("%s", cf_last_error()); }

void *gen_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) gen_fail("out of memory, for %zu items of %zu bytes", count, size);
    return memory;
}
