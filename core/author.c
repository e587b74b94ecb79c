#include "core/author.h"

static _Thread_local cf_author current;

cf_author cf_current_author(void) { return current; }

cf_author cf_author_swap(cf_author author) {
    cf_author before = current;
    current = author;
    return before;
}
