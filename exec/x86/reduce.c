/* Reductions, in the order that ir.h fixes.
 *
 * A block always adds to the first accumulators, and then rotates them all by as many as it took.
 * They are never rotated back: the final tree pairs those that are half the count apart, which no
 * rotation changes, and every op commutes. */
#include "exec/x86/select.h"

static bool order_matters(const cf_inst *reduce) {
    return is_float(reduce->type) && (reduce->variant == CF_IR_ADD || reduce->variant == CF_IR_MUL);
}

static vreg identity(x86_program *p, const cf_inst *reduce) {
    bool wide = is_wide(reduce->type), real = is_float(reduce->type);
    uint64_t sign = sign_bit(wide), infinity = wide ? 0x7ff0000000000000 : 0x7f800000;
    switch (reduce->variant) {
    case CF_IR_ADD: return constant(p, wide, real ? sign : 0);
    case CF_IR_MUL: return constant(p, wide, !real ? 1 : wide ? 0x3ff0000000000000 : 0x3f800000);
    case CF_IR_MIN: return constant(p, wide, real ? infinity : sign - 1);
    case CF_IR_MAX: return constant(p, wide, real ? sign | infinity : sign);
    case CF_IR_MIN_U: return constant(p, wide, UINT64_MAX);
    default: return constant(p, wide, 0);
    }
}

static vreg combine(x86_program *p, const cf_inst *reduce, vreg a, vreg b) {
    return cf_x86_binary(p, reduce->variant, reduce->type, a, b);
}

/* For a count that is a power of two. */
static vreg combine_all(x86_program *p, const cf_inst *reduce, vreg *regs, int count) {
    for (int half = count / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            regs[i] = combine(p, reduce, regs[i], regs[i + half]);
    return regs[0];
}

static void assign(x86_program *p, vreg variable, vreg value) {
    cf_x86_append(p, (x86_op){.mnemonic = X86(VMOVAPS), .out = variable, .in = {value}});
}

static void accumulate(x86_program *p, const cf_inst *reduce, vreg variable, vreg value) {
    vreg result = combine(p, reduce, variable, value);
    x86_op *last = cf_x86_producer(p, result);
    if (last && !(last->flags & OP_TIED))
        last->out = variable;
    else
        assign(p, variable, result);
}

/* AVX2 takes five ops for an exact maximum of floats. Three integer extremes of their bits tell as
 * much: the largest positive value, the most negative one, and else the one nearest to zero. */
enum { MOST_POSITIVE, MOST_NEGATIVE, NEAREST_ZERO, EXTREMES };

static bool goes_by_bits(const x86_program *p, const cf_inst *reduce) {
    return !p->avx512 && reduce->type == CF_IR_F32 && !order_matters(reduce);
}

static void accumulate_bits(x86_program *p, const x86_accumulators *sums, const vreg *regs,
                            int count) {
    static const cf_inst extremes[EXTREMES] = {{.type = CF_IR_I32, .variant = CF_IR_MAX},
                                               {.type = CF_IR_I32, .variant = CF_IR_MAX_U},
                                               {.type = CF_IR_I32, .variant = CF_IR_MIN_U}};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < EXTREMES; k++)
            accumulate(p, &extremes[k], sums->regs[k], regs[i]);
}

static vreg extreme_from_bits(x86_program *p, const cf_inst *reduce, const vreg *regs) {
    vreg positive = regs[MOST_POSITIVE], negative = regs[MOST_NEGATIVE];
    /* The blend reads only the sign of each lane of its mask. */
    vreg extreme = reduce->variant == CF_IR_MAX
                       ? cf_x86_blend(p, false, positive, regs[NEAREST_ZERO], positive)
                       : cf_x86_blend(p, false, negative, negative, regs[NEAREST_ZERO]);
    return op2(p, X86(VORPS), extreme,
               cf_x86_compare_floats(p, false, FLOAT_UNORDERED, positive, negative));
}

x86_accumulators cf_x86_reduce_start(x86_program *p, const cf_inst *reduce) {
    x86_accumulators sums = {.count =
                                 order_matters(reduce) ? CF_IR_REDUCE_BYTES / p->vector_bytes : 1};
    if (goes_by_bits(p, reduce)) sums.count = EXTREMES;
    for (int i = 0; i < sums.count; i++) {
        sums.regs[i] = cf_x86_value(p, false);
        x86_value *value = &p->values[sums.regs[i]];
        value->variable = value->shared = true;
        assign(p, sums.regs[i], identity(p, reduce));
    }
    return sums;
}

void cf_x86_reduce(x86_program *p, const cf_inst *reduce, const x86_accumulators *sums,
                   const x86_step *steps, int count, const x86_tail *tail) {
    bool wide = is_wide(reduce->type);
    vreg regs[2 * MAX_UNROLL] = {0};
    int taken = 0;
    for (int step = 0; step < count; step++) {
        for (int part = 0; part <= wide; part++) {
            vreg value = steps[step].part[part];
            if (tail) {
                vreg inside = (wide ? tail->wide : tail->narrow).part[part];
                value = cf_x86_blend(p, wide, inside, value, identity(p, reduce));
            }
            regs[taken++] = value;
        }
    }
    if (goes_by_bits(p, reduce)) {
        accumulate_bits(p, sums, regs, taken);
    } else if (sums->count == 1) {
        accumulate(p, reduce, sums->regs[0], combine_all(p, reduce, regs, taken));
    } else if (taken >= sums->count) {
        for (int i = 0; i < taken; i++)
            accumulate(p, reduce, sums->regs[i % sums->count], regs[i]);
    } else {
        int kept = sums->count - taken;
        for (int i = 0; i < taken; i++)
            regs[i] = combine(p, reduce, sums->regs[i], regs[i]);
        for (int i = 0; i < sums->count; i++)
            assign(p, sums->regs[i], i < kept ? sums->regs[i + taken] : regs[i - kept]);
    }
}

/* Swaps each run of `bytes` with its neighbour. */
static vreg swap_runs(x86_program *p, vreg value, int bytes) {
    enum { SWAP_PAIRS = 0x4e, SWAP_NEIGHBOURS = 0xb1 };
    int order = bytes == 32 || bytes == 8 ? SWAP_PAIRS : SWAP_NEIGHBOURS;
    if (bytes < 16) return op_imm(p, X86(VPERMILPS), value, 0, order);
    if (p->avx512) return op_imm(p, X86(VSHUFF32X4), value, value, order);
    return op_imm(p, X86(VPERM2F128), value, value, 1);
}

void cf_x86_reduce_finish(x86_program *p, const cf_inst *reduce, const x86_accumulators *sums) {
    int size = is_wide(reduce->type) ? 8 : 4;
    x86_accumulators tree = *sums;
    vreg total = goes_by_bits(p, reduce) ? extreme_from_bits(p, reduce, tree.regs)
                                         : combine_all(p, reduce, tree.regs, tree.count);
    for (int bytes = p->vector_bytes / 2; bytes >= size; bytes /= 2)
        total = combine(p, reduce, total, swap_runs(p, total, bytes));
    total = combine(p, reduce, cf_x86_broadcast(p, reduce->arg, 0, size), total);
    cf_x86_append(p, (x86_op){.mnemonic = size == 8 ? X86(VMOVQ) : X86(VMOVD),
                              .flags = OP_STORE | OP_NO_FOLD | OP_UNMASKED,
                              .last_bytes = size,
                              .in = {total},
                              .address = {.arg = reduce->arg, .bytes = size}});
}
