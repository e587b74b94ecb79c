/* A thread's open scopes share one stack of tensors, and a scope is only a height in it. So opening
 * one allocates nothing, and cannot fail. */
#include "core/memory.h"
#include "graph/tensor.h"

#include <string.h>

/* A tensor to release, or else a label to go back to. */
typedef struct {
    cf_tensor *tensor;
    cf_text *outer_label;
} held;

enum { FIRST_ROOM = 32, DEPTH_BITS = 24 };

static _Thread_local struct scopes {
    size_t depth, count, spill_room;
    cf_text *label;
    cf_slabs nodes, labels; /* Apart, because a function keeps the labels and not the nodes. */
    held *spill;            /* What does not fit in `first`; freed with the outermost scope. */
    held first[FIRST_ROOM];
} scopes;

static held *slot(struct scopes *own, size_t index) {
    return index < FIRST_ROOM ? &own->first[index] : &own->spill[index - FIRST_ROOM];
}

static bool push(struct scopes *own, held entry) {
    if (own->count >= FIRST_ROOM + own->spill_room &&
        cf_reserve(&own->spill, &own->spill_room, own->spill_room + 1, sizeof(held)) != CF_OK)
        return false;
    *slot(own, own->count++) = entry;
    return true;
}

cf_status cf_scope_reserve(size_t count) {
    struct scopes *own = &scopes;
    size_t needed = own->count + count;
    if (own->depth == 0 || needed <= FIRST_ROOM) return CF_OK;
    return cf_reserve(&own->spill, &own->spill_room, needed - FIRST_ROOM, sizeof(held));
}

cf_scope *cf_scope_open(void) {
    struct scopes *own = &scopes;
    return (cf_scope *)(uintptr_t)(own->count << DEPTH_BITS | ++own->depth);
}

void cf_scope_close(cf_scope *scope) {
    struct scopes *own = &scopes;
    size_t height = (uintptr_t)scope >> DEPTH_BITS, depth = (uintptr_t)scope % (1u << DEPTH_BITS);
    if (depth == 0 || depth > own->depth) return;
    while (own->count > height) {
        held entry = *slot(own, --own->count);
        if (entry.tensor) {
            cf_release(entry.tensor);
        } else {
            cf_text_release(own->label);
            own->label = entry.outer_label;
        }
    }
    own->depth = depth - 1;
    if (own->depth > 0) return;
    cf_slabs_close(&own->nodes);
    cf_slabs_close(&own->labels);
    cf_free(own->spill);
    own->spill = NULL;
    own->spill_room = 0;
}

cf_tensor *cf_scope_adopt(cf_tensor *tensor) {
    struct scopes *own = &scopes;
    if (own->depth == 0 || push(own, (held){.tensor = tensor})) return tensor;
    cf_release(tensor);
    return cf_out_of_memory();
}

cf_tensor *cf_result(cf_tensor *tensor) { return cf_scope_adopt(cf_retain(tensor)); }

cf_tensor *cf_scope_return(cf_scope *scope, cf_tensor *result) {
    cf_retain(result);
    cf_scope_close(scope);
    return result ? cf_scope_adopt(result)
                  : cf_poison(CF_ERR_ARGUMENT, "scope_return: the result is NULL");
}

/* A label is a convenience, so with no memory for it the ops go without. */
void cf_scope_label(const char *label) {
    struct scopes *own = &scopes;
    if (own->depth > 0 && push(own, (held){.outer_label = own->label}))
        own->label = label ? cf_text_new(&own->labels, label) : NULL;
}

cf_slabs *cf_scope_slabs(void) { return scopes.depth ? &scopes.nodes : NULL; }

cf_text *cf_scope_current_label(void) { return scopes.label; }
