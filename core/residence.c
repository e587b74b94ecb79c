#include "core/residence.h"

#include "core/lock.h"
#include "core/memory.h"
#include "core/pages.h"

#include <string.h>

#define EXPOSED ((cf_pin)1 << 60)
#define EVICTED ((cf_pin)1 << 61)

/* A smaller buffer has too few pages to matter, and so code that reads a scalar needs no pin. */
enum { SMALLEST_EVICTED = 32 << 10 };

/* A weight that is asked for this often is in use in both forms, and stays. */
enum { MOST_RESTORES = 2 };

bool cf_buffer_needs_pins(const cf_buffer *buffer) {
    return buffer && buffer->bytes >= SMALLEST_EVICTED && buffer->flags & CF_BORROW_DONATED;
}

static cf_pin state_of(const cf_buffer *buffer) {
    return atomic_load_explicit(&buffer->residence, memory_order_relaxed);
}

static void wait_for_data(cf_buffer *buffer, cf_pin state) {
    if (!(state & EVICTED)) return;
    cf_lock(CF_LOCK_PACKING);
    cf_buffer_restore(buffer);
    cf_unlock(CF_LOCK_PACKING);
}

void cf_buffer_pin(cf_buffer *buffer, cf_pin pin) {
    if (cf_buffer_needs_pins(buffer))
        wait_for_data(buffer, atomic_fetch_add(&buffer->residence, pin));
}

void cf_buffer_unpin(cf_buffer *buffer, cf_pin pin) {
    if (cf_buffer_needs_pins(buffer)) atomic_fetch_sub(&buffer->residence, pin);
}

bool cf_buffer_try_pin(cf_buffer *buffer, cf_pin pin) {
    if (!cf_buffer_needs_pins(buffer) || !(atomic_fetch_add(&buffer->residence, pin) & EVICTED))
        return true;
    cf_buffer_unpin(buffer, pin);
    return false;
}

void cf_buffer_read(cf_buffer *buffer, const void *start, size_t bytes, void *to) {
    const size_t offset = (size_t)((const char *)start - (const char *)buffer->data);
    cf_lock(CF_LOCK_PACKING);
    if (!buffer->recipe || !buffer->recipe->read(buffer->recipe, offset, bytes, to)) {
        cf_buffer_restore(buffer);
        memcpy(to, start, bytes);
    }
    cf_unlock(CF_LOCK_PACKING);
}

void *cf_buffer_expose(cf_buffer *buffer) {
    if (cf_buffer_needs_pins(buffer))
        wait_for_data(buffer, atomic_fetch_or(&buffer->residence, EXPOSED));
    return buffer->data;
}

bool cf_buffer_is_pinned_by_a_run(const cf_buffer *buffer) {
    return state_of(buffer) % EXPOSED >= CF_PIN_RUN;
}

bool cf_buffer_can_be_evicted(const cf_buffer *buffer) {
    return cf_buffer_needs_pins(buffer) && state_of(buffer) == 0;
}

bool cf_buffer_evict(cf_buffer *buffer, cf_restorer *recipe) {
    cf_pin unpinned = 0;
    bool evicted = cf_buffer_needs_pins(buffer) &&
                   atomic_compare_exchange_strong(&buffer->residence, &unpinned, EVICTED);
    if (evicted)
        buffer->recipe = recipe;
    else
        cf_free(recipe);
    return evicted;
}

void cf_buffer_restore(cf_buffer *buffer) {
    if (!buffer->recipe) return;
    buffer->recipe->restore(buffer->recipe, buffer);
    cf_free(buffer->recipe);
    buffer->recipe = NULL;
    if (++buffer->restores >= MOST_RESTORES) atomic_fetch_or(&buffer->residence, EXPOSED);
    atomic_fetch_and(&buffer->residence, ~EVICTED);
}

void cf_buffer_drop_pages(const cf_buffer *buffer, const void *start, size_t bytes) {
    if (buffer->recipe || buffer->flags & CF_BORROW_MAPPED) cf_pages_drop(start, bytes);
}
