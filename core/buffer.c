#include "core/buffer.h"

#include "core/device.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/memory.h"
#include "core/pool.h"
#include "core/refs.h"

#include <inttypes.h>
#include <string.h>

struct cf_derived {
    struct cf_derived *next;
    cf_buffer *form;
    size_t key_bytes;
    char key[];
};

enum { PAGE = 4096, STAGGER = 5 * CF_ALIGNMENT };

static bool charge(cf_device *device, size_t bytes) {
    if (!device) return true;
    /* Adding first and taking it back would fail another thread's request in between. */
    int64_t limit = device->memory_limit, used = atomic_load(&device->memory_used);
    while (bytes <= (uint64_t)limit && used <= limit - (int64_t)bytes)
        if (atomic_compare_exchange_weak(&device->memory_used, &used, used + (int64_t)bytes))
            return true;
    cf_fail(CF_ERR_MEMORY,
            "out of memory: %zu bytes more would pass the device's memory limit of %" PRId64
            " (%" PRId64 " are in use)",
            bytes, limit, used);
    return false;
}

static void refund(cf_device *device, size_t bytes) {
    if (device) atomic_fetch_sub(&device->memory_used, (int64_t)bytes);
}

/* The header sits in front of the data. Pooled buffers start at differing offsets in a page, or a
 * kernel's streams would all compete for the same cache sets. */
cf_buffer *cf_buffer_new(cf_device *device, size_t bytes) {
    if (!charge(device, bytes)) return NULL;
    static atomic_uint next_skip;
    size_t mapping = 0, skip = 0;
    cf_buffer *buffer;
    if (bytes > PTRDIFF_MAX) {
        buffer = cf_malloc(bytes);
    } else if (cf_pool_suits(bytes)) {
        mapping = bytes + PAGE + sizeof *buffer + CF_ALIGNMENT;
        buffer = cf_pool_take(&mapping);
        skip = atomic_fetch_add_explicit(&next_skip, STAGGER, memory_order_relaxed) % PAGE;
    } else {
        buffer = cf_malloc(sizeof *buffer + CF_ALIGNMENT + bytes);
    }
    if (!buffer) {
        refund(device, bytes);
        return NULL;
    }
    char *data = (char *)(buffer + 1) + skip;
    *buffer = (cf_buffer){.refs = 1,
                          .data = data + -(uintptr_t)data % CF_ALIGNMENT,
                          .bytes = bytes,
                          .flags = CF_BORROW_DONATED,
                          .mapping = mapping,
                          .device = cf_device_retain(device)};
    return buffer;
}

cf_buffer *cf_buffer_borrow(const void *data, size_t bytes, unsigned flags, cf_release_fn release,
                            void *context) {
    cf_buffer *buffer = cf_malloc(sizeof *buffer);
    if (!buffer) {
        if (release) release(context);
        return NULL;
    }
    *buffer = (cf_buffer){.refs = 1,
                          .data = data ? (void *)data : buffer, /* Empty data may be NULL. */
                          .bytes = bytes,
                          .flags = flags,
                          .release = release,
                          .context = context};
    return buffer;
}

cf_buffer *cf_buffer_retain(cf_buffer *buffer) {
    cf_refs_add(&buffer->refs);
    return buffer;
}

void cf_buffer_release(cf_buffer *buffer) {
    if (!buffer || !cf_refs_drop(&buffer->refs)) return;
    for (struct cf_derived *derived = buffer->derived, *next; derived; derived = next) {
        next = derived->next;
        cf_derived_free(derived);
    }
    cf_free(buffer->recipe);
    if (buffer->release) buffer->release(buffer->context);
    cf_device *device = buffer->device;
    refund(device, buffer->bytes);
    if (buffer->mapping)
        cf_pool_give(buffer, buffer->mapping);
    else
        cf_free(buffer);
    cf_device_release(device); /* Last, since the end of a device empties the pool. */
}

uint64_t cf_buffer_serial(cf_buffer *buffer) {
    static atomic_uint_least64_t last;
    uint_least64_t none = 0;
    if (!buffer->serial) atomic_compare_exchange_strong(&buffer->serial, &none, ++last);
    return buffer->serial;
}

void cf_buffer_refund(cf_buffer *buffer) {
    cf_device *device = buffer->device ? atomic_exchange(&buffer->device, NULL) : NULL;
    refund(device, buffer->bytes);
    cf_device_release(device);
}

static cf_buffer *find_locked(const cf_buffer *buffer, const void *key, size_t key_bytes) {
    for (struct cf_derived *derived = buffer->derived; derived; derived = derived->next)
        if (derived->key_bytes == key_bytes && memcmp(derived->key, key, key_bytes) == 0)
            return derived->form;
    return NULL;
}

cf_buffer *cf_buffer_find_derived(cf_buffer *buffer, const void *key, size_t key_bytes) {
    cf_lock(CF_LOCK_DERIVED);
    cf_buffer *form = find_locked(buffer, key, key_bytes);
    cf_unlock(CF_LOCK_DERIVED);
    return form;
}

cf_derived *cf_derived_new(const void *key, size_t key_bytes, cf_buffer *form) {
    cf_derived *derived = cf_malloc(sizeof *derived + key_bytes);
    if (!derived) {
        cf_buffer_release(form);
        return NULL;
    }
    *derived = (cf_derived){NULL, form, key_bytes};
    memcpy(derived->key, key, key_bytes);
    return derived;
}

void cf_derived_free(cf_derived *derived) {
    cf_buffer_release(derived->form);
    cf_free(derived);
}

cf_buffer *cf_buffer_attach(cf_buffer *buffer, cf_derived *derived) {
    cf_lock(CF_LOCK_DERIVED);
    cf_buffer *earlier = find_locked(buffer, derived->key, derived->key_bytes);
    if (!earlier) {
        derived->next = buffer->derived;
        buffer->derived = derived;
    }
    cf_unlock(CF_LOCK_DERIVED);
    if (!earlier) return derived->form;
    cf_derived_free(derived);
    return earlier;
}

cf_buffer *cf_buffer_add_derived(cf_buffer *buffer, const void *key, size_t key_bytes,
                                 cf_buffer *form) {
    cf_derived *derived = cf_derived_new(key, key_bytes, form);
    return derived ? cf_buffer_attach(buffer, derived) : NULL;
}
