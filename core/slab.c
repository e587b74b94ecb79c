#include "core/slab.h"

#include "core/memory.h"

#include <stdatomic.h>

/* Its count starts far above any real one, so that making an object needs no atomic operation.
 * Closing the slab takes away the surplus. */
struct cf_slab {
    atomic_int_least64_t objects;
};

typedef struct {
    struct cf_slab *slab; /* Or NULL. */
} slab_header;

static const int64_t surplus = (int64_t)1 << 62;

/* AddressSanitizer cannot see a use after free inside a slab. */
#ifdef __SANITIZE_ADDRESS__
enum { LARGEST_OBJECT = 0 };
#else
enum { LARGEST_OBJECT = 512 };
#endif
enum { FIRST_SLAB = 1 << 10, LARGEST_SLAB = 32 << 10 };

static void drop_objects(struct cf_slab *slab, int64_t count) {
    if (atomic_fetch_sub_explicit(&slab->objects, count, memory_order_acq_rel) == count)
        cf_free(slab);
}

void cf_slabs_close(cf_slabs *slabs) {
    if (slabs->slab) drop_objects(slabs->slab, surplus - slabs->objects);
    *slabs = (cf_slabs){0};
}

static bool open_slab(cf_slabs *slabs) {
    size_t size = !slabs->size ? FIRST_SLAB : slabs->size * (slabs->size < LARGEST_SLAB ? 2 : 1);
    struct cf_slab *slab = cf_malloc(size);
    if (!slab) return false;
    atomic_init(&slab->objects, surplus);
    cf_slabs_close(slabs);
    *slabs = (cf_slabs){.slab = slab, .used = sizeof *slab, .size = size};
    return true;
}

void *cf_slab_alloc(cf_slabs *slabs, size_t bytes) {
    size_t needed = sizeof(slab_header) + ((bytes + 7) & ~(size_t)7);
    slab_header *object;
    if (!slabs || needed > LARGEST_OBJECT) {
        if (!(object = cf_malloc(needed))) return NULL;
        object->slab = NULL;
    } else {
        if (slabs->used + needed > slabs->size && !open_slab(slabs)) return NULL;
        object = (slab_header *)((char *)slabs->slab + slabs->used);
        object->slab = slabs->slab;
        slabs->used += needed;
        slabs->objects++;
    }
    return object + 1;
}

void cf_slab_free(void *object) {
    slab_header *head = (slab_header *)object - 1;
    if (head->slab)
        drop_objects(head->slab, 1);
    else
        cf_free(head);
}
