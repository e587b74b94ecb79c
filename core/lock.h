/* The library's process-wide locks. They are all taken around fork, so a child never inherits one
 * that is held. But for the first, each guards a short step, and none is taken while another is
 * held. */
#ifndef CF_CORE_LOCK_H
#define CF_CORE_LOCK_H

typedef enum {
    CF_LOCK_PACKING, /* Packing, evicting and restoring a weight. Its holder may take the others. */
    CF_LOCK_GRAPH,   /* The inputs, labels and marks of tensors. */
    CF_LOCK_POOL,    /* Freed pages. */
    CF_LOCK_DERIVED, /* The derived forms of buffers. */
    CF_LOCK_CACHE,   /* Every cf_cache. */
    CF_LOCK_TEAMS,   /* Who has borrowed which shared team. */
    CF_LOCK_COUNT
} cf_lock_id;

void cf_lock(cf_lock_id id);
void cf_unlock(cf_lock_id id);

#endif
