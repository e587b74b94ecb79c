#include "fusion/casts.h"

static const cf_node *at(const cf_builder *builder, int index) {
    return &builder->graph.nodes[index];
}

static bool fits(const cf_node *node, cf_dtype dtype) { return node->fits & cf_dtype_bit(dtype); }

static bool may_be_infinite(const cf_node *node) {
    for (cf_dtype_set rest = node->fits; rest; rest &= rest - 1)
        if (!cf_dtype_has((cf_dtype)__builtin_ctz(rest), CF_HAS_INF)) return false;
    return true;
}

/* Where every value fits, nothing is rounded, checked or clamped, so the mode makes no difference.
 * The exception is infinity, which a saturating cast clamps although it fits. */
static uint8_t plainest_mode(const cf_node *from, cf_dtype to, uint8_t mode) {
    bool saturates = (mode & CF_CAST_MODE_MASK) == CF_CAST_SATURATE;
    if (fits(from, to) && !(saturates && may_be_infinite(from))) return CF_CAST_DEFAULT;
    return cf_is_float(to) && mode == CF_CAST_CHECKED ? CF_CAST_DEFAULT : mode;
}

/* cast(cast(x, mid), to) => cast(x, to), when mid holds every value of x. Into an integer, the
 * default cast clamps a float but wraps an integer, so the route decides the merged cast's mode. */
static bool skip_exact_cast(const cf_builder *builder, const cf_node *inner, cf_node *outer) {
    if (!cf_node_is_exact_cast(&builder->graph, inner)) return false;
    const cf_node *source = at(builder, inner->in[0]);
    if (cf_is_int(outer->dtype) && outer->mode == CF_CAST_DEFAULT && !fits(source, outer->dtype)) {
        bool clamps = cf_is_float(inner->dtype);
        if (!clamps && cf_is_float(source->dtype)) return false;
        if (clamps && !cf_is_float(source->dtype)) outer->mode = CF_CAST_SATURATE;
    }
    return true;
}

/* The same merge, when both casts wrap integers and the second keeps no more bits than the first.
 */
static bool skip_wrapping_cast(const cf_builder *builder, const cf_node *inner,
                               const cf_node *outer) {
    return inner->op == CF_OP_CAST && inner->mode == CF_CAST_DEFAULT &&
           outer->mode == CF_CAST_DEFAULT && cf_is_int(at(builder, inner->in[0])->dtype) &&
           cf_is_int(inner->dtype) && cf_is_int(outer->dtype) &&
           cf_dtypes[outer->dtype].bits <= cf_dtypes[inner->dtype].bits;
}

/* Terminates because each turn shortens the chain. */
static int build_shortest_chain(cf_builder *builder, cf_fate *fates, cf_node cast) {
    int operand = cast.in[0], skipped = -1;
    for (;;) {
        const cf_node *from = at(builder, operand);
        cast.mode = plainest_mode(from, cast.dtype, cast.mode);
        if (from->dtype == cast.dtype && cast.mode == CF_CAST_DEFAULT) {
            cf_reason why = fates[cast.origin].widened ? CF_WHY_WIDE
                            : skipped < 0              ? CF_WHY_SAME_DTYPE
                                                       : CF_WHY_ROUND_TRIP;
            cf_note_fate(fates, cast.origin, why, skipped);
            return operand;
        }
        cf_reason why = skip_exact_cast(builder, from, &cast)      ? CF_WHY_EXACT_STEP
                        : skip_wrapping_cast(builder, from, &cast) ? CF_WHY_LOW_BITS
                                                                   : CF_WHY_NONE;
        if (!why) break;
        skipped = from->origin;
        cf_note_fate(fates, skipped, why, cast.origin);
        operand = from->in[0];
    }
    const cf_node *from = at(builder, operand);
    bool exact = cast.mode == CF_CAST_DEFAULT && fits(from, cast.dtype);
    cast.fits = exact ? from->fits : cf_dtype_holders(cast.dtype);
    cast.in = &operand;
    int built = cf_build_shared(builder, &cast), first = at(builder, built)->origin;
    if (first != cast.origin) {
        /* The earlier cast is needed after all, so it is this one that goes, for the same proof. */
        cf_note_fate(fates, cast.origin, CF_WHY_DUPLICATE, first);
    }
    return built;
}

/* Rounding to p digits by way of 2p + 2 or more gives the same bits as rounding once, for + - * /
 * and the square root of p-digit operands (Figueroa, 1995). A choice rounds nothing at all. */
static cf_reason narrowing_proof(const cf_node *op, cf_dtype narrow) {
    if (op->op == CF_OP_WHERE) return CF_WHY_NARROW_CHOICE;
    bool basic = op->op == CF_OP_ADD || op->op == CF_OP_SUB || op->op == CF_OP_MUL ||
                 op->op == CF_OP_DIV || op->op == CF_OP_SQRT;
    return basic && cf_is_float(op->dtype) && cf_dtype_has(narrow, CF_HAS_INF) &&
                   cf_dtype_holds(op->dtype, narrow) &&
                   cf_dtypes[op->dtype].digits >= 2 * cf_dtypes[narrow].digits + 2
               ? CF_WHY_NARROWED
               : CF_WHY_NONE;
}

/* Whether an operand can be had in the narrow dtype at no cost: it is a scalar, or its cast
 * cancels, or that cast can go straight to f32. Anything narrower is computed as f32 anyway, so a
 * cast that was only redirected to it would add a rounding step. */
static bool narrows_freely(const cf_builder *builder, const cf_node *operand, cf_dtype narrow) {
    if (!fits(operand, narrow)) return false;
    if (!cf_node_is_exact_cast(&builder->graph, operand)) return operand->size == 1;
    return narrow == CF_F32 || at(builder, operand->in[0])->dtype == narrow;
}

/* cast(op(a, b), narrow) => op(cast(a, narrow), cast(b, narrow)), where a and b fit narrow. */
static int narrow_op(cf_builder *builder, cf_fate *fates, const cf_node *cast) {
    cf_node op = *at(builder, cast->in[0]);
    cf_reason proof = narrowing_proof(&op, cast->dtype);
    if (!proof || cast->mode != CF_CAST_DEFAULT ||
        cf_dtypes[cast->dtype].size >= cf_dtypes[op.dtype].size)
        return -1;
    int first = op.op == CF_OP_WHERE, in[3] = {op.in[0]};
    for (int i = first; i < op.input_count; i++)
        if (!narrows_freely(builder, at(builder, op.in[i]), cast->dtype)) return -1;
    for (int i = first; i < op.input_count; i++) {
        const cf_node *operand = at(builder, op.in[i]);
        int origin = operand->origin;
        bool was_cast = cf_node_is_exact_cast(&builder->graph, operand);
        in[i] = build_shortest_chain(builder, fates,
                                     cf_unary_node(builder, CF_OP_CAST, cast->dtype, &op.in[i],
                                                   was_cast ? origin : op.origin));
        if (was_cast) cf_note_fate(fates, origin, proof, op.origin);
    }
    cf_note_fate(fates, cast->origin, proof, op.origin);
    op.in = in;
    op.dtype = cast->dtype;
    op.fits = cf_dtype_holders(op.dtype);
    return cf_build_shared(builder, &op);
}

int cf_build_cast(cf_builder *builder, cf_fate *fates, cf_node cast, bool sole_reader) {
    int narrowed = sole_reader ? narrow_op(builder, fates, &cast) : -1;
    return narrowed >= 0 ? narrowed : build_shortest_chain(builder, fates, cast);
}

/* The operand of an exact cast that does not narrow, or -1. */
static int before_widening(const cf_builder *builder, int index) {
    const cf_node *node = at(builder, index);
    if (!cf_node_is_exact_cast(&builder->graph, node)) return -1;
    int source = node->in[0];
    return cf_dtypes[at(builder, source)->dtype].size <= cf_dtypes[node->dtype].size ? source : -1;
}

int cf_build_before_cast(cf_builder *builder, cf_fate *fates, const cf_node *node) {
    bool chooses = node->op == CF_OP_WHERE;
    if (!chooses && !cf_op_is(node->op, CF_PICKS)) return -1;
    int in[3] = {0}, values = chooses ? 1 : 0;
    for (int i = 0; i < node->input_count; i++)
        in[i] = node->in[i];
    if ((in[values] = before_widening(builder, in[values])) < 0) return -1;
    cf_node narrow = *node;
    narrow.dtype = at(builder, in[values])->dtype;
    narrow.in = in;
    int origin = at(builder, node->in[values])->origin;
    if (chooses) {
        in[2] = before_widening(builder, in[2]);
        if (in[2] < 0 || at(builder, in[2])->dtype != narrow.dtype) return -1;
        cf_note_fate(fates, at(builder, node->in[2])->origin, CF_WHY_NARROW_CHOICE, node->origin);
    }
    int picked = cf_build_shared(builder, &narrow);
    cf_node cast = cf_unary_node(builder, CF_OP_CAST, node->dtype, &picked, origin);
    cast.fits = node->fits;
    return cf_build_shared(builder, &cast);
}
