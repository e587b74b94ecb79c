#include "generate/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char message[2048];
static _Thread_local cf_status cause;

bool gen_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cause = CF_ERR_VALUE;
    return false;
}

const char *gen_error(void) { return message; }
cf_status gen_status(void) { return cause; }

bool gen_ok(cf_status status) {
    if (status == CF_OK) return true;
    gen_fail("%s", cf_last_error());
    cause = status;
    return false;
}

void *gen_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (memory) return memory;
    gen_fail("out of memory, for %zu items of %zu bytes", count, size);
    cause = CF_ERR_MEMORY;
    return NULL;
}
