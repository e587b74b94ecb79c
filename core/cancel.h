/* Lets a caller end the work that its thread is doing. */
#ifndef CF_CORE_CANCEL_H
#define CF_CORE_CANCEL_H

#include "castfuse/base.h"

typedef struct {
    bool (*cancelled)(void *context); /* NULL if nobody is to be asked. */
    void *context;
} cf_watch;

/* Makes this the calling thread's watch, and returns the one before, to be put back afterwards. */
cf_watch cf_watch_swap(cf_watch watch);

/* Asks the thread's watch: CF_OK or CF_ERR_CANCELLED. That runs the caller's own code, so hold no
 * lock, and call it outside parallel tasks. */
cf_status cf_check_cancelled(void);

#endif
