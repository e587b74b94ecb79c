#include "exec/matmul/slab.h"

#include "core/error.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/pages.h"
#include "core/pool.h"

#include <sys/mman.h>

/* The part of a slab that no buffer has reached is never touched, and so is not resident. */
enum { SLAB_BYTES = 32 << 20, LARGEST_PART = SLAB_BYTES / 4 };

/* It is freed with its last part. Its pages are not the pool's, which would take them for a peak of
 * the workspaces, and keep as much again idle. */
typedef struct {
    char *memory;
    size_t bytes, used, parts;
} slab;

typedef struct {
    slab *owner;
    char *start;
    size_t bytes;
} part;

/* The slab that is being filled, or NULL. It and the counts belong to CF_LOCK_DERIVED. */
static slab *open_slab;

static void release_part(void *context) {
    part *gone = context;
    slab *owner = gone->owner;
    cf_pages_drop(gone->start, gone->bytes); /* The rest may be another session's. */
    cf_free(gone);
    cf_lock(CF_LOCK_DERIVED);
    bool last = --owner->parts == 0;
    if (last && open_slab == owner) open_slab = NULL;
    cf_unlock(CF_LOCK_DERIVED);
    if (!last) return;
    munmap(owner->memory, owner->bytes);
    cf_free(owner);
}

static slab *new_slab(size_t bytes) {
    slab *fresh = cf_malloc(sizeof *fresh);
    if (!fresh) return NULL;
    *fresh = (slab){.memory = cf_pages_map(bytes, 0), .bytes = bytes};
    if (fresh->memory) return fresh;
    cf_free(fresh);
    cf_fail(CF_ERR_MEMORY, "out of memory: cannot map %zu bytes", bytes);
    return NULL;
}

/* Places a part in `fresh`, or with NULL in the open slab if that has room. */
static bool place(part *wanted, slab *fresh) {
    cf_lock(CF_LOCK_DERIVED);
    slab *owner = fresh ? fresh : open_slab;
    bool fits = owner && owner->used + wanted->bytes <= owner->bytes;
    if (fits) {
        wanted->owner = owner;
        wanted->start = owner->memory + owner->used;
        owner->used += cf_align(wanted->bytes);
        owner->parts++;
        if (wanted->bytes <= LARGEST_PART) open_slab = owner;
    }
    cf_unlock(CF_LOCK_DERIVED);
    return fits;
}

cf_buffer *cf_slab_buffer(size_t bytes) {
    if (!cf_pool_suits(bytes)) return cf_buffer_new(NULL, bytes);
    part *taken = cf_malloc(sizeof *taken);
    if (!taken) return NULL;
    *taken = (part){.bytes = bytes};
    if (!place(taken, NULL)) {
        slab *fresh = new_slab(bytes > LARGEST_PART ? bytes : SLAB_BYTES);
        if (!fresh || !place(taken, fresh)) {
            cf_free(taken);
            return NULL;
        }
    }
    return cf_buffer_borrow(taken->start, bytes, 0, release_part, taken);
}
