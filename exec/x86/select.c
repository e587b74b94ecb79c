/* Walks the IR once for each block, and chooses its instructions. A pattern that spans several IR
 * instructions just emits the better sequence: what that leaves unused is dropped afterwards. */
#include "exec/x86/select.h"

#include <stddef.h>

typedef struct {
    x86_step steps[MAX_UNROLL]; /* All the same if it is hoisted. */
    x86_accumulators sums;
    int uses;
} selected;

typedef struct {
    x86_program *p;
    const cf_inst *insts;
    selected *results;
    x86_tail tail;
} selector;

const char *cf_x86_unsupported(const cf_ir *ir) {
    for (int i = 0; i < ir->count; i++)
        if (cf_ir_op_is(ir->insts[i].op, CF_IR_CALLS)) return "it calls a math library function";
    return NULL;
}

static x86_step operand(const selector *s, const cf_inst *inst, int k, int step) {
    return s->results[inst->in[k]].steps[step];
}

static x86_step select_constant(x86_program *p, const cf_inst *inst) {
    if (inst->type == CF_IR_MASK) return (x86_step){{cf_x86_splat(p, -inst->imm, p->avx512)}};
    vreg value = constant(p, is_wide(inst->type), inst->imm);
    return (x86_step){{value, is_wide(inst->type) ? value : 0}};
}

static int apply_logic(cf_ir_op op, int a, int b) {
    return op == CF_IR_AND ? a & b : op == CF_IR_OR ? a | b : a ^ b;
}

/* Operand k, seen through bitcasts, if nothing else uses it and it is not hoisted further. */
static const cf_inst *absorbable(const selector *s, const cf_inst *inst, int k) {
    for (int id = inst->in[k];; id = s->insts[id].in[0]) {
        if (s->results[id].uses != 1 || s->insts[id].access != inst->access) return NULL;
        if (s->insts[id].op != CF_IR_BITCAST) return &s->insts[id];
    }
}

/* Two bitwise ops as one vpternlog, or 0. */
static vreg merge_logic(const selector *s, const cf_inst *inst, int step, int part) {
    enum { FIRST = 0xf0, SECOND = 0xcc, THIRD = 0xaa }; /* The inputs' own truth tables. */
    for (int k = 0; k < 2; k++) {
        const cf_inst *inner = absorbable(s, inst, k);
        if (!inner || !cf_ir_op_is(inner->op, CF_IR_BITWISE)) continue;
        vreg a = operand(s, inner, 0, step).part[part], b = operand(s, inner, 1, step).part[part];
        const x86_op *made = cf_x86_producer(s->p, operand(s, inst, k, step).part[part]);
        if (!made || made->mnemonic == X86(VPTERNLOGD)) continue;
        bool swap = s->p->values[a].block != s->p->current; /* The first is overwritten. */
        int table = apply_logic(inst->op, apply_logic(inner->op, FIRST, SECOND), THIRD);
        return emit(s->p, (x86_op){.mnemonic = X86(VPTERNLOGD),
                                   .flags = OP_IMMEDIATE | OP_TIED,
                                   .in = {swap ? b : a, swap ? a : b,
                                          operand(s, inst, !k, step).part[part]},
                                   .immediate = table});
    }
    return 0;
}

/* mask ? op(a, b) : no as one masked op, or 0. */
static vreg merge_into_mask(x86_program *p, vreg mask, vreg yes, vreg no) {
    const x86_op *made = cf_x86_producer(p, yes);
    if (!made || !(made->flags & OP_LANEWISE) || p->values[mask].complement) return 0;
    x86_op masked = *made;
    masked.flags &= ~OP_LANEWISE;
    masked.mask = mask;
    if (is_splat_of(p, no, 0)) {
        masked.flags |= OP_ZEROING;
    } else {
        masked.flags |= OP_TIED;
        masked.in[2] = masked.in[1], masked.in[1] = masked.in[0], masked.in[0] = no;
    }
    return emit(p, masked);
}

static vreg select_choice(const selector *s, const cf_inst *inst, const vreg in[3]) {
    x86_program *p = s->p;
    if (inst->type == CF_IR_MASK) {
        vreg differ = cf_x86_mask_logic(p, CF_IR_XOR, in[1], in[2]);
        return cf_x86_mask_logic(p, CF_IR_XOR, cf_x86_mask_logic(p, CF_IR_AND, differ, in[0]),
                                 in[2]);
    }
    /* Arithmetic ends in an instruction of its own lane width. */
    const cf_inst *yes = p->avx512 ? absorbable(s, inst, 1) : NULL;
    bool mergeable = yes && cf_ir_op_is(yes->op, CF_IR_ARITHMETIC);
    vreg merged = mergeable ? merge_into_mask(p, in[0], in[1], in[2]) : 0;
    return merged ? merged : cf_x86_blend(p, is_wide(inst->type), in[0], in[1], in[2]);
}

static vreg select_part(const selector *s, const cf_inst *inst, const vreg in[3], int step,
                        int part) {
    x86_program *p = s->p;
    bool wide = is_wide(inst->type);
    switch (inst->op) {
    case CF_IR_FMA: return cf_x86_fma(p, wide, in[0], in[1], in[2]);
    case CF_IR_SQRT: return op1(p, wide ? X86(VSQRTPD) : X86(VSQRTPS), in[0]);
    case CF_IR_ROUND: return cf_x86_round(p, wide, inst->variant, in[0]);
    case CF_IR_EQ:
    case CF_IR_NE:
    case CF_IR_LT:
    case CF_IR_LE:
    case CF_IR_LT_U: return cf_x86_compare(p, inst->op, s->insts[inst->in[0]].type, in[0], in[1]);
    case CF_IR_SELECT: return select_choice(s, inst, in);
    case CF_IR_BITCAST: return in[0];
    case CF_IR_TO_F16: return widening(p, X86(VPMOVZXWD), cf_x86_to_halves(p, in[0]));
    case CF_IR_FROM_F16: return widening(p, X86(VCVTPH2PS), cf_x86_low_words(p, in[0]));
    case CF_IR_ROUND_F16: return widening(p, X86(VCVTPH2PS), cf_x86_to_halves(p, in[0]));
    default: break;
    }
    if ((inst->op == CF_IR_DIV || inst->op == CF_IR_DIV_U) && inst->type == CF_IR_I64)
        return cf_x86_divide_i64(p, inst->op == CF_IR_DIV, in[0], in[1]);
    bool ternary = p->avx512 && cf_ir_op_is(inst->op, CF_IR_BITWISE) && inst->type != CF_IR_MASK;
    vreg merged = ternary ? merge_logic(s, inst, step, part) : 0;
    return merged ? merged : cf_x86_binary(p, inst->op, inst->type, in[0], in[1]);
}

/* An op whose operands, masks included, all have lanes of one width. */
static x86_step select_lanewise(const selector *s, const cf_inst *inst, int step) {
    int count = cf_ir_ops[inst->op].operands;
    int leader = inst->op == CF_IR_SELECT ? 1 : 0;
    if (count == 2 && s->insts[inst->in[0]].access != inst->access) leader = 1;
    bool wide = operand(s, inst, leader, step).part[1] != 0;
    x86_step in[3] = {{{0}}}, result = {{0}};
    for (int k = 0; k < count; k++) {
        in[k] = operand(s, inst, k, step);
        if (s->insts[inst->in[k]].type == CF_IR_MASK) in[k] = cf_x86_mask_as(s->p, in[k], wide);
    }
    for (int part = 0; part <= wide; part++) {
        const vreg parts[3] = {in[0].part[part], in[1].part[part], in[2].part[part]};
        result.part[part] = select_part(s, inst, parts, step, part);
    }
    return result;
}

static x86_step select_value(const selector *s, const cf_inst *inst, int step,
                             const x86_tail *tail) {
    if (inst->op == CF_IR_CONST) return select_constant(s->p, inst);
    if (inst->op == CF_IR_LOAD) return cf_x86_load(s->p, inst, step, tail);
    x86_step first = operand(s, inst, 0, step);
    if (inst->op == CF_IR_CONVERT)
        return cf_x86_convert(s->p, s->insts[inst->in[0]].type, inst->type, first);
    if ((inst->op == CF_IR_DIV || inst->op == CF_IR_DIV_U) && inst->type == CF_IR_I32)
        return cf_x86_divide_i32(s->p, inst->op == CF_IR_DIV, first, operand(s, inst, 1, step));
    return select_lanewise(s, inst, step);
}

static void select_check(x86_program *p, const x86_step *steps, int count, const x86_tail *tail) {
    bool wide = steps[0].part[1] != 0;
    vreg any = 0;
    for (int step = 0; step < count; step++) {
        for (int part = 0; part <= wide; part++) {
            vreg faults = steps[step].part[part];
            if (tail)
                faults = cf_x86_mask_logic(p, CF_IR_AND, faults,
                                           (wide ? tail->wide : tail->narrow).part[part]);
            any = any ? cf_x86_mask_logic(p, CF_IR_OR, any, faults) : faults;
        }
    }
    ZydisMnemonic move = !p->avx512 ? X86(VMOVMSKPS) : wide ? X86(KMOVB) : X86(KMOVW);
    cf_x86_append(p, (x86_op){.mnemonic = move, .flags = OP_FAULT | OP_NO_FOLD, .in = {any}});
}

static bool is_hoisted(const cf_inst *inst) {
    bool effect = cf_ir_op_is(inst->op, CF_IR_EFFECT);
    return !effect && inst->access != CF_ACCESS_VECTOR;
}

static void select_hoisted(selector *s) {
    x86_program *p = s->p;
    for (int i = 0; i < p->ir->count; i++) {
        const cf_inst *inst = &s->insts[i];
        p->current = BLOCK_ROW;
        if (inst->op == CF_IR_REDUCE) s->results[i].sums = cf_x86_reduce_start(p, inst);
        if (!is_hoisted(inst)) continue;
        if (inst->access == CF_ACCESS_SCALAR) p->current = BLOCK_ONCE;
        x86_step value = select_value(s, inst, 0, NULL);
        if (value.part[1]) value.part[1] = value.part[0];
        for (int step = 0; step < MAX_UNROLL; step++)
            s->results[i].steps[step] = value;
    }
}

static void select_body(selector *s, x86_block_id block, int count) {
    x86_program *p = s->p;
    p->current = block;
    x86_block *ops = &p->blocks[block];
    ops->capacity =
        count * (block == BLOCK_SINGLE ? p->ir->count : p->blocks[BLOCK_SINGLE].count) + 8;
    ops->ops = CF_NEW(p->arena, x86_op, ops->capacity);
    const x86_tail *tail = block == BLOCK_TAIL ? &s->tail : NULL;
    for (int i = 0; i < p->ir->count; i++) {
        const cf_inst *inst = &s->insts[i];
        if (is_hoisted(inst)) continue;
        const x86_step *first = s->results[inst->in[0]].steps;
        switch (inst->op) {
        case CF_IR_STORE: cf_x86_store(p, inst, first, count, tail); break;
        case CF_IR_REDUCE: cf_x86_reduce(p, inst, &s->results[i].sums, first, count, tail); break;
        case CF_IR_CHECK: select_check(p, first, count, tail); break;
        default:
            for (int step = 0; step < count; step++)
                s->results[i].steps[step] = select_value(s, inst, step, tail);
        }
    }
    cf_x86_fold_loads(p);
    cf_x86_analyse(p, block);
}

/* Lanes of `size` bytes whose columns, from `first` on, are below the tail's length. */
static vreg lanes_inside_tail(x86_program *p, int size, int first) {
    uint8_t columns[MAX_VECTOR_BYTES] = {0};
    for (int i = 0; i < p->vector_bytes / size; i++)
        columns[i * size] = (uint8_t)(first + i);
    vreg length = cf_x86_broadcast(p, FRAME_ARG, offsetof(x86_frame, tail), size);
    return cf_x86_compare(p, CF_IR_LT, size == 8 ? CF_IR_I64 : CF_IR_I32, cf_x86_table(p, columns),
                          length);
}

/* Interleaving hides latency, until the spills or the code's size cost more than it saves. */
static int choose_unroll(const x86_program *p) {
    enum { MOST_OPS = 640 };
    const x86_block *single = &p->blocks[BLOCK_SINGLE];
    int unroll = MAX_UNROLL;
    while (unroll > 1 && (unroll * single->pressure > register_count(p) * 7 / 4 ||
                          unroll * single->count > MOST_OPS))
        unroll /= 2;
    return unroll;
}

void cf_x86_select(x86_program *p) {
    const cf_ir *ir = p->ir;
    selector s = {.p = p, .insts = ir->insts, .results = CF_NEW(p->arena, selected, ir->count + 1)};
    for (int i = 0; i < ir->count; i++)
        for (int k = 0; k < cf_ir_ops[ir->insts[i].op].operands; k++)
            s.results[ir->insts[i].in[k]].uses++;
    p->value_capacity = (MAX_UNROLL + 3) * ir->count + 32; /* Usually enough. */
    p->values = CF_NEW(p->arena, x86_value, p->value_capacity);
    cf_x86_value(p, false); /* Number 0 stands for none. */

    p->current = BLOCK_ONCE;
    s.tail.narrow.part[0] = lanes_inside_tail(p, 4, 0);
    for (int part = 0; part < 2; part++)
        s.tail.wide.part[part] = lanes_inside_tail(p, 8, part * step_lanes(p) / 2);
    select_hoisted(&s);

    select_body(&s, BLOCK_SINGLE, 1);
    p->unroll = choose_unroll(p);
    if (p->unroll > 1) select_body(&s, BLOCK_MAIN, p->unroll);
    select_body(&s, BLOCK_TAIL, 1);

    p->current = BLOCK_FINISH;
    for (int i = 0; i < ir->count; i++)
        if (ir->insts[i].op == CF_IR_REDUCE)
            cf_x86_reduce_finish(p, &ir->insts[i], &s.results[i].sums);
    cf_x86_analyse(p, BLOCK_FINISH);
    cf_x86_analyse(p, BLOCK_ROW);
    cf_x86_analyse(p, BLOCK_ONCE);
}
