/* Lets a caller hear of each kernel that its thread runs. */
#ifndef CF_CORE_OBSERVER_H
#define CF_CORE_OBSERVER_H

#include "castfuse/session.h"

typedef struct {
    void (*kernel_ran)(void *context, const cf_kernel_event *event); /* NULL if nobody listens. */
    void *context;
} cf_observer;

/* Makes this the calling thread's observer, and returns the one before, to be put back. */
cf_observer cf_observer_swap(cf_observer observer);
cf_observer cf_current_observer(void);

#endif
