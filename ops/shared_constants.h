/* The large folded constants of a session's plans. Each belongs to the largest weight that it is
 * made from, where every plan that computes the same finds it. A weight has room for only a few,
 * so those that follow the inputs' shapes cannot pile up. */
#ifndef CF_OPS_SHARED_CONSTANTS_H
#define CF_OPS_SHARED_CONSTANTS_H

#include "graph/snapshot.h"

/* How a constant node is made. */
typedef struct {
    uint64_t hash[2];     /* Of its ops and leaves. */
    cf_buffer *owner;     /* Its largest leaf. */
    int64_t source_bytes; /* Of the leaves that it draws on. */
} cf_derivation;

/* One for each node, of which those that are flagged in `wanted` are filled in. It adds their
 * operands to the flags. NULL for want of memory. */
cf_derivation *cf_trace_constants(const cf_snapshot *snapshot, const cf_graph *graph,
                                  const cf_settings *settings, bool *wanted, cf_arena *arena);

/* Gives the tensor its values if another plan has computed them. Otherwise, says whether there is
 * room to. */
bool cf_claim_constant(const cf_derivation *derivation, cf_tensor *tensor);

/* Offers an evaluated tensor's values to later plans. */
cf_status cf_share_constant(const cf_derivation *derivation, cf_tensor *tensor);

#endif
