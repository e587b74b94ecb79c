#include "core/observer.h"

static _Thread_local cf_observer current;

cf_observer cf_observer_swap(cf_observer observer) {
    cf_observer before = current;
    current = observer;
    return before;
}

cf_observer cf_current_observer(void) { return current; }
