/* The memory behind tensors and workspaces. Large buffers come from a pool that keeps their pages
 * mapped, because faulting pages in costs more than most kernels do. */
#ifndef CF_CORE_BUFFER_H
#define CF_CORE_BUFFER_H

#include "castfuse/tensor.h"

#include <stdatomic.h>

typedef struct cf_derived cf_derived;

typedef struct cf_buffer {
    atomic_int_least64_t refs;
    void *data;
    size_t bytes;
    unsigned flags;              /* CF_BORROW_ flags. */
    size_t mapping;              /* The size of its pages in the pool, or 0. */
    _Atomic(cf_device *) device; /* Where its bytes are counted, or NULL. */
    cf_release_fn release;
    void *context;
    atomic_uint_least64_t serial; /* 0 until it is asked for. */
    cf_derived *derived;
    atomic_int_least64_t folded_shares; /* See ops/shared_constants.c. */
    /* These belong to core/residence.c. */
    atomic_int_least64_t residence;
    struct cf_restorer *recipe; /* While it is evicted. */
    int restores;
} cf_buffer;

/* Uninitialised and aligned to CF_ALIGNMENT. NULL on failure, with the error set. The bytes count
 * against the limit of `device`, which may be NULL. */
cf_buffer *cf_buffer_new(cf_device *device, size_t bytes);

/* Calls `release` even when it fails. */
cf_buffer *cf_buffer_borrow(const void *data, size_t bytes, unsigned flags, cf_release_fn release,
                            void *context);

cf_buffer *cf_buffer_retain(cf_buffer *buffer);
void cf_buffer_release(cf_buffer *buffer);

/* A number that, unlike its address, no other buffer will ever have. */
uint64_t cf_buffer_serial(cf_buffer *buffer);

/* From now on its bytes do not count against a device's limit. */
void cf_buffer_refund(cf_buffer *buffer);

/* A form that is derived from a buffer's bytes, such as packed weights, belongs to that buffer, so
 * every plan shares it. `key` describes it. The result is borrowed from `buffer`, or NULL. */
cf_buffer *cf_buffer_find_derived(cf_buffer *buffer, const void *key, size_t key_bytes);

/* Takes over the reference to `form`. Returns the form that is kept, which is another thread's if
 * that came first, or NULL with the error set. */
cf_buffer *cf_buffer_add_derived(cf_buffer *buffer, const void *key, size_t key_bytes,
                                 cf_buffer *form);

/* The same in two steps, of which only the first can fail. Each takes over its last argument. */
cf_derived *cf_derived_new(const void *key, size_t key_bytes, cf_buffer *form);
cf_buffer *cf_buffer_attach(cf_buffer *buffer, cf_derived *derived);
void cf_derived_free(cf_derived *derived);

#endif
