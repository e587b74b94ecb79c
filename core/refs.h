/* Reference counts. */
#ifndef CF_CORE_REFS_H
#define CF_CORE_REFS_H

#include <stdatomic.h>
#include <stdbool.h>

static inline void cf_refs_add(atomic_int_least64_t *refs) {
    atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* True when that was the last reference. A sole owner races with nobody, and so skips the locked
 * instruction, which costs as much as freeing does. */
static inline bool cf_refs_drop(atomic_int_least64_t *refs) {
    return atomic_load_explicit(refs, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

#endif
