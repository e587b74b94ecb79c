/* An assembly that is only a piece of another needs no memory of its own: its pieces are stored
 * straight into the outer one. */
#include "fusion/nested.h"

/* A chain of concatenations hands its pieces on at every link, so this bounds the work. */
enum { MOST_INNER_PIECES = 8 };

/* Sets the attributes that put a piece of an inner assembly where `outer` would. False unless the
 * piece is a box of that assembly, with the same axes. */
static bool place_through(const cf_node *piece, const cf_node *outer, int64_t *attrs) {
    if (piece->shape.count != outer->shape.count) return false;
    int64_t rest = piece->attrs.at[0], dense = 1;
    attrs[0] = outer->attrs.at[0];
    for (int axis = outer->shape.count - 1; axis >= 0; axis--) {
        const int64_t extent = outer->shape.at[axis], count = piece->shape.at[axis];
        const int64_t start = rest % extent;
        if (start + count > extent || (count > 1 && piece->attrs.at[1 + axis] != dense))
            return false;
        attrs[1 + axis] = outer->attrs.at[1 + axis];
        attrs[0] += start * attrs[1 + axis];
        rest /= extent;
        dense *= extent;
    }
    return true;
}

static bool can_dissolve(const cf_graph *graph, const cf_node *outer) {
    const cf_node *inner = &graph->nodes[outer->in[0]];
    if (inner->op != CF_OP_ASSEMBLE || inner->input_count > MOST_INNER_PIECES || !inner->size ||
        !cf_dims_equal(inner->shape, outer->shape))
        return false;
    int64_t attrs[1 + CF_MAX_RANK];
    for (int i = 0; i < inner->input_count; i++)
        if (!place_through(&graph->nodes[inner->in[i]], outer, attrs)) return false;
    return true;
}

int cf_build_flat_assembly(cf_builder *builder, cf_fate *fates, cf_node node,
                           const bool *sole_readers) {
    int dissolving = 0;
    for (int i = 0; i < node.input_count; i++)
        dissolving += sole_readers[i];
    if (!dissolving) return cf_build(builder, &node);
    int *pieces = CF_NEW(builder->temp, int, node.input_count + dissolving * MOST_INNER_PIECES);
    int count = 0;
    for (int i = 0; i < node.input_count; i++) {
        const cf_node outer = builder->graph.nodes[node.in[i]];
        if (!sole_readers[i] || !can_dissolve(&builder->graph, &outer)) {
            pieces[count++] = node.in[i];
            continue;
        }
        const cf_node inner = builder->graph.nodes[outer.in[0]];
        fates[inner.origin].why = fates[outer.origin].why = CF_WHY_NESTED;
        for (int j = 0; j < inner.input_count; j++) {
            cf_node piece = builder->graph.nodes[inner.in[j]];
            int64_t *attrs = CF_NEW(builder->keep, int64_t, piece.attrs.count);
            place_through(&piece, &outer, attrs);
            piece.attrs.at = attrs;
            pieces[count++] = cf_build(builder, &piece);
        }
    }
    node.in = pieces;
    node.input_count = count;
    return cf_build(builder, &node);
}
