#include "ops/shared_constants.h"

#include "core/integers.h"
#include "core/residence.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A constant's share is its size, where that of its sources is WHOLE. A weight takes no new ones
 * once their shares reach ROOM. */
enum { WHOLE = 1024, LEAST_SHARE = 8, ROOM = 2 * WHOLE };

/* An importer makes its small constants anew for each plan, so those go by their values. */
enum { LARGEST_HASHED = 16 << 10 };

static void mix(cf_derivation *into, const void *data, size_t bytes) {
    XXH128_hash_t part = XXH3_128bits(data, bytes);
    uint64_t words[] = {into->hash[0], into->hash[1], part.low64, part.high64};
    XXH128_hash_t whole = XXH3_128bits(words, sizeof words);
    into->hash[0] = whole.low64;
    into->hash[1] = whole.high64;
}

static void trace_leaf(cf_derivation *leaf, cf_buffer *buffer) {
    leaf->owner = buffer;
    leaf->source_bytes = (int64_t)buffer->bytes;
    if (buffer->bytes > LARGEST_HASHED) {
        uint64_t serial = cf_buffer_serial(buffer);
        mix(leaf, &serial, sizeof serial);
        return;
    }
    cf_buffer_pin(buffer, CF_PIN_RUN);
    mix(leaf, buffer->data, buffer->bytes);
    cf_buffer_unpin(buffer, CF_PIN_RUN);
}

static void trace_op(cf_derivation *made, const cf_node *node, const cf_derivation *all) {
    for (int i = 0; i < node->input_count; i++) {
        const cf_derivation *operand = &all[node->in[i]];
        mix(made, operand->hash, sizeof operand->hash);
        if (operand->owner && (!made->owner || operand->owner->bytes > made->owner->bytes))
            made->owner = operand->owner;
        made->source_bytes =
            node->op == CF_OP_ASSEMBLE
                ? cf_min64(made->source_bytes + operand->source_bytes, INT64_MAX / 2)
                : cf_max64(made->source_bytes, operand->source_bytes);
    }
}

cf_derivation *cf_trace_constants(const cf_snapshot *snapshot, const cf_graph *graph,
                                  const cf_settings *settings, bool *wanted, cf_arena *arena) {
    cf_derivation *all = CF_NEW(arena, cf_derivation, graph->count);
    for (int n = graph->count - 1; n >= 0; n--)
        for (int i = 0; wanted[n] && i < graph->nodes[n].input_count; i++)
            wanted[graph->nodes[n].in[i]] = true;
    for (int n = 0; all && n < graph->count; n++) {
        const cf_node *node = &graph->nodes[n];
        if (!wanted[n]) continue;
        int64_t head[] = {node->op, node->dtype, node->mode, node->headroom, settings->precision};
        mix(&all[n], head, sizeof head);
        mix(&all[n], node->shape.at, (size_t)node->shape.count * sizeof *node->shape.at);
        mix(&all[n], node->attrs.at, (size_t)node->attrs.count * sizeof *node->attrs.at);
        if (snapshot->nodes[n].leaf)
            trace_leaf(&all[n], cf_tensor_buffer(snapshot->nodes[n].tensor));
        else
            trace_op(&all[n], node, all);
    }
    return all;
}

bool cf_claim_constant(const cf_derivation *derivation, cf_tensor *tensor) {
    cf_buffer *owner = derivation->owner;
    cf_buffer *values = cf_buffer_find_derived(owner, derivation->hash, sizeof derivation->hash);
    if (values) cf_publish(tensor, cf_buffer_retain(values), NULL);
    return values || atomic_load(&owner->folded_shares) < ROOM;
}

cf_status cf_share_constant(const cf_derivation *derivation, cf_tensor *tensor) {
    cf_buffer *owner = derivation->owner, *values = cf_tensor_buffer(tensor);
    if (cf_buffer_find_derived(owner, derivation->hash, sizeof derivation->hash)) return CF_OK;
    cf_buffer *kept = cf_buffer_add_derived(owner, derivation->hash, sizeof derivation->hash,
                                            cf_buffer_retain(values));
    int64_t share = (int64_t)values->bytes / cf_ceil_div(derivation->source_bytes, WHOLE);
    if (kept == values) atomic_fetch_add(&owner->folded_shares, cf_max64(share, LEAST_SHARE));
    return kept ? CF_OK : CF_ERR_MEMORY;
}
