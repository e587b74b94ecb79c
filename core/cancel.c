#include "core/cancel.h"

#include "core/error.h"

static _Thread_local cf_watch current;

cf_watch cf_watch_swap(cf_watch watch) {
    cf_watch before = current;
    current = watch;
    return before;
}

cf_status cf_check_cancelled(void) {
    if (!current.cancelled) return CF_OK;
    /* The callback may use the library, and must not be asked about that work too. */
    cf_watch watch = cf_watch_swap((cf_watch){0});
    bool cancelled = watch.cancelled(watch.context);
    current = watch;
    return cancelled ? cf_fail(CF_ERR_CANCELLED, "the run was cancelled") : CF_OK;
}
