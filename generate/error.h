/* How this client fails: a function sets the message, and returns false or NULL. */
#ifndef GENERATE_ERROR_H
#define GENERATE_ERROR_H

#include "castfuse/base.h"

/* Sets the message and returns false. */
bool gen_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *gen_error(void);
cf_status gen_status(void);

/* Whether a call of castfuse succeeded. If not, its status and message become ours. */
bool gen_ok(cf_status status);

/* As calloc, with a message. */
void *gen_alloc(size_t count, size_t size);

#endif
