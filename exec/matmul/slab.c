#include "exec/matmul/slab.h"

#include "core/lock.h"
#include "core/memory.h"

/* The part of a slab that no buffer has reached is never touched, and so is not resident. */
enum { SLAB_BYTES = 32 << 20, SMALLEST_PART = 64 << 10, LARGEST_PART = SLAB_BYTES / 4 };

/* It is freed with its last part. */
typedef struct {
    cf_buffer *memory;
    size_t used, parts;
} slab;

/* The slab that is being filled, or NULL. It and the counts belong to CF_LOCK_DERIVED. */
static slab *open_slab;

static void release_part(void *context) {
    slab *owner = context;
    cf_lock(CF_LOCK_DERIVED);
    bool last = --owner->parts == 0;
    if (last && open_slab == owner) open_slab = NULL;
    cf_unlock(CF_LOCK_DERIVED);
    if (!last) return;
    cf_buffer_release(owner->memory);
    cf_free(owner);
}

/* Takes a part of `fresh`, which becomes the open slab; or else of the open one, if it has room. */
static slab *take_part(slab *fresh, size_t bytes, size_t *offset) {
    cf_lock(CF_LOCK_DERIVED);
    if (fresh) open_slab = fresh;
    slab *owner = open_slab && open_slab->used + bytes <= SLAB_BYTES ? open_slab : NULL;
    if (owner) {
        *offset = owner->used;
        owner->used += cf_align(bytes);
        owner->parts++;
    }
    cf_unlock(CF_LOCK_DERIVED);
    return owner;
}

cf_buffer *cf_slab_buffer(size_t bytes) {
    if (bytes < SMALLEST_PART || bytes > LARGEST_PART) return cf_buffer_new(NULL, bytes);
    size_t offset = 0;
    slab *owner = take_part(NULL, bytes, &offset);
    if (!owner) {
        owner = cf_calloc(1, sizeof *owner);
        if (!owner || !(owner->memory = cf_buffer_new(NULL, SLAB_BYTES))) {
            cf_free(owner);
            return NULL;
        }
        take_part(owner, bytes, &offset);
    }
    return cf_buffer_borrow((char *)owner->memory->data + offset, bytes, 0, release_part, owner);
}
