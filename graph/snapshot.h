/* What some tensors depend on, copied out at one moment, since other threads may evaluate parts of
 * it at any time. Its structure is a flat list of words, which is also the key of a cached plan. */
#ifndef CF_GRAPH_SNAPSHOT_H
#define CF_GRAPH_SNAPSHOT_H

#include "core/device.h"
#include "graph/graph.h"
#include "graph/tensor.h"

typedef struct {
    cf_tensor *tensor;
    cf_text *label; /* Or NULL. */
    /* Evaluated, a placeholder, or on its way from another device. The kth leaf has slot k. */
    bool leaf;
    bool symbolic; /* Then nothing can free it before the outputs, so it is only borrowed. */
} cf_snapshot_node;

typedef struct {
    int64_t *words;
    size_t word_count, word_room;
    cf_snapshot_node *nodes; /* Operands first. Each holds its tensor and its label. */
    size_t count, room;
    int leaf_count, output_count;
    int loop_depth; /* Of the loop whose body it is, or 0. */
} cf_snapshot;

enum { CF_MOST_ATTRS = (1 << 28) - 1 };

/* The words start with the settings. On failure there is nothing to free. */
cf_status cf_snapshot_take(cf_tensor *const *outputs, size_t count, const cf_settings *settings,
                           cf_snapshot *snapshot);
/* The same for the body of the loop at this depth, whose leaves are what it reads from outside. */
cf_status cf_snapshot_take_body(cf_tensor *const *outputs, size_t count, int loop_depth,
                                cf_snapshot *snapshot);
void cf_snapshot_free(cf_snapshot *snapshot);

/* Spells the words out as a graph, all of it in `arena`. */
cf_status cf_snapshot_graph(const cf_snapshot *snapshot, cf_arena *arena, cf_graph *graph);
/* The same from the words alone, which the graph points into. */
cf_status cf_graph_of_words(const int64_t *words, int count, int output_count, cf_arena *arena,
                            cf_graph *graph);

#endif
