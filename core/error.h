/* The calling thread's latest error. */
#ifndef CF_CORE_ERROR_H
#define CF_CORE_ERROR_H

#include "castfuse/base.h"

enum { CF_ERROR_BYTES = 2048 };

/* Sets the error and returns `status`. An argument may be cf_last_error(), to add context. */
cf_status cf_fail(cf_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The status that came with cf_last_error(). */
cf_status cf_last_status(void);

#define CF_TRY(call)                                                                               \
    do {                                                                                           \
        cf_status tried_ = (call);                                                                 \
        if (tried_ != CF_OK) return tried_;                                                        \
    } while (0)

#endif
