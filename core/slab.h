/* Small objects that are made by the thousand and die at about the same time, each on any thread.
 * They lie one after another in slabs, and a slab is freed with the last of its objects. */
#ifndef CF_CORE_SLAB_H
#define CF_CORE_SLAB_H

#include <stddef.h>
#include <stdint.h>

/* Belongs to one thread. A zeroed one is ready. */
typedef struct {
    struct cf_slab *slab;
    size_t used, size;
    int64_t objects;
} cf_slabs;

/* Aligned to 8. With NULL for `slabs`, the object gets memory of its own. NULL on failure. */
void *cf_slab_alloc(cf_slabs *slabs, size_t bytes);
void cf_slab_free(void *object);

/* Takes no more from the current slab, so that it can be freed. */
void cf_slabs_close(cf_slabs *slabs);

#endif
