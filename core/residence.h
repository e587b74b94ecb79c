/* Keeps a weight in memory once. When a packed form holds all of a buffer's values, the buffer's
 * own pages are evicted: they go back to the system, and are written again from that form if
 * anything asks for them. So whoever reads the data of a buffer that may be a weight pins it. */
#ifndef CF_CORE_RESIDENCE_H
#define CF_CORE_RESIDENCE_H

#include "core/buffer.h"

/* What a pin adds to cf_buffer.residence. */
typedef int64_t cf_pin;
#define CF_PIN_PRODUCT ((cf_pin)1)   /* For one matmul or lookup, which can read a packed form. */
#define CF_PIN_RUN ((cf_pin)1 << 30) /* For a run that needs the buffer as it is stored. */

/* If not, it is never evicted, and pins do nothing. */
bool cf_buffer_needs_pins(const cf_buffer *buffer);

/* Until the pin is taken out, the data is there to be read. Both accept NULL, and cannot fail. */
void cf_buffer_pin(cf_buffer *buffer, cf_pin pin);
void cf_buffer_unpin(cf_buffer *buffer, cf_pin pin);

/* For a reader of a few rows, such as a lookup in a table that a product has packed. The first pins
 * the data unless it is evicted. If it is, the second copies a range, from wherever that is now. */
bool cf_buffer_try_pin(cf_buffer *buffer, cf_pin pin);
void cf_buffer_read(cf_buffer *buffer, const void *start, size_t bytes, void *to);

/* The data, pinned for as long as the buffer lasts. */
void *cf_buffer_expose(cf_buffer *buffer);

/* Hints, which another thread may outdate at once. */
bool cf_buffer_is_pinned_by_a_run(const cf_buffer *buffer);
bool cf_buffer_can_be_evicted(const cf_buffer *buffer);

/* The rest are for the holder of CF_LOCK_PACKING. No other thread evicts or restores meanwhile. */

/* Starts the memory of a recipe, which says how to write a buffer's data again. */
typedef struct cf_restorer {
    void (*restore)(const struct cf_restorer *recipe, cf_buffer *buffer);
    /* Writes a range of the data elsewhere. False if this recipe is no good for that. */
    bool (*read)(const struct cf_restorer *recipe, size_t offset, size_t bytes, void *to);
} cf_restorer;

/* Takes over `recipe`, which is from cf_malloc. False if the buffer is pinned or has to stay.
 * Otherwise the caller drops the pages, and the recipe must work by the time that it unlocks. */
bool cf_buffer_evict(cf_buffer *buffer, cf_restorer *recipe);

/* Writes the data again if it was evicted. */
void cf_buffer_restore(cf_buffer *buffer);

/* Lets the system have the whole pages in a range of a buffer that is evicted, or that is
 * CF_BORROW_MAPPED. Does nothing to others. */
void cf_buffer_drop_pages(const cf_buffer *buffer, const void *start, size_t bytes);

#endif
