/* How this client fails: a function sets the message, and returns false or NULL. */
#ifndef GENERATE_ERROR_H
#define GENERATE_ERROR_H

#include "castfuse/base.h"

/* Sets the status and the message, and returns false. */
bool gen_fail_with(cf_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define gen_fail(...) gen_fail_with(CF_ERR_VALUE, __VA_ARGS__)
const char *gen_error(void);
cf_status gen_status(void);

/* Whether a call of castfuse succeeded. If not, its status and message become ours. */
bool gen_ok(cf_status status);

/* As calloc, with a message. */
void *gen_alloc(size_t count, size_t size);

#endif
