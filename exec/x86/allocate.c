/* Register allocation. Shared values are pinned, the most used first, to the registers that the
 * inner loop does not need; the others have a home in memory, which ops read directly where they
 * can. Within a block, the value whose next use is furthest away gives up its register. */
#include "core/memory.h"
#include "exec/x86/assembler.h"

#include <stdlib.h>

enum { FEWEST_TEMPORARIES = 4 /* Three inputs and a result. */, OPMASK_COUNT = 8 };

typedef struct {
    vreg holders[32];
    uint32_t usable, busy, locked;
} register_file;

typedef struct {
    x86_assembler *a;
    x86_program *p;
    register_file files[2]; /* Vectors, then opmasks. */
    int32_t *free_homes;
    int free_count, free_capacity;
} allocator;

static bool folds(const x86_op *op, int k) {
    return k == input_count(op) - 1 && !(op->flags & OP_NO_FOLD) &&
           !(k == 0 && op->flags & OP_TIED);
}

static void weigh_uses(x86_program *p, x86_block_id id, int weight) {
    const x86_block *block = &p->blocks[id];
    for (int i = 0; i < block->count; i++) {
        const x86_op *op = &block->ops[i];
        bool any_folds = op->flags & (OP_COMMUTES | OP_FMA);
        for (int k = 0; k < input_count(op); k++)
            p->values[op->in[k]].weight += any_folds || folds(op, k) ? weight : 2 * weight;
        if (p->values[op->out].variable) p->values[op->out].weight += 16 * weight;
    }
}

static int heaviest_first(const void *a, const void *b) {
    const x86_value *x = *(x86_value *const *)a, *y = *(x86_value *const *)b;
    return x->weight != y->weight ? y->weight - x->weight : (x > y) - (x < y);
}

/* Fills the registers from the last one down. */
static void pin_heaviest(x86_program *p, int temporaries) {
    x86_value **candidates = CF_NEW(p->arena, x86_value *, p->value_count);
    int count = 0, registers = register_count(p);
    for (x86_value *value = p->values + 1; value < p->values + p->value_count; value++)
        if (value->shared && !value->opmask && value->weight) candidates[count++] = value;
    qsort(candidates, (size_t)count, sizeof *candidates, heaviest_first);
    if (temporaries < FEWEST_TEMPORARIES) temporaries = FEWEST_TEMPORARIES;
    for (int i = 0, number = registers - 1; i < count; i++, number--) {
        /* An accumulator in memory would lengthen the chain from one iteration to the next. */
        if (number < temporaries && !(candidates[i]->variable && number >= registers / 2)) break;
        candidates[i]->pinned = candidates[i]->reg = (int8_t)number;
    }
}

static int32_t new_home(x86_program *p) {
    p->frame_bytes += p->vector_bytes;
    return p->frame_bytes - p->vector_bytes;
}

void cf_x86_place_shared(x86_program *p) {
    x86_block_id inner = p->unroll > 1 ? BLOCK_MAIN : BLOCK_SINGLE;
    weigh_uses(p, inner, 8);
    weigh_uses(p, BLOCK_ROW, 1);
    weigh_uses(p, BLOCK_TAIL, 1);
    weigh_uses(p, BLOCK_FINISH, 1);
    pin_heaviest(p, p->blocks[inner].pressure + 1);
    p->frame_bytes =
        (int)cf_align(sizeof(x86_frame) + (size_t)p->ir->arg_count * sizeof(cf_loop_arg));
    for (int i = 1; i < p->value_count; i++) {
        x86_value *value = &p->values[i];
        if (value->constant && value->uses) {
            value->home = p->pool_bytes;
            p->pool_bytes += p->vector_bytes;
        } else if (value->shared && !value->constant && value->pinned == NONE) {
            value->home = new_home(p);
        }
    }
}

static inline x86_operand in_register(const x86_program *p, const x86_value *value, int number,
                                      int bytes) {
    return value->opmask ? reg(REG(K0) + number) : vector(number, bytes ? bytes : p->vector_bytes);
}

static inline x86_operand at_home(const x86_program *p, const x86_value *value, int bytes) {
    return mem(value->constant ? REG_POOL : REG_FRAME, value->home,
               value->opmask ? 2
               : bytes       ? bytes
                             : p->vector_bytes);
}

static inline x86_operand wherever(const x86_program *p, const x86_value *value, int bytes) {
    return value->reg == NONE ? at_home(p, value, bytes) : in_register(p, value, value->reg, bytes);
}

static void move(x86_assembler *a, const x86_value *value, x86_operand to, x86_operand from) {
    if (value->opmask)
        ASM(a, KMOVW, to, from);
    else if (a->program->avx512)
        cf_x86_encode(a, &(x86_instruction){X86(VMOVAPS), .evex = true,
                                            .operands = {to, reg(REG(K0)), from}});
    else
        ASM(a, VMOVAPS, to, from);
}

void cf_x86_load_pinned_constants(x86_assembler *a) {
    const x86_program *p = a->program;
    for (int i = 0; i < p->constant_count; i++) {
        const x86_value *value = &p->values[p->constants[i]];
        if (value->pinned != NONE) move(a, value, wherever(p, value, 0), at_home(p, value, 0));
    }
}

static register_file *file_of(allocator *r, const x86_value *value) {
    return &r->files[value->opmask];
}

static void vacate(allocator *r, x86_value *value) {
    if (value->reg == NONE || value->pinned != NONE) return;
    register_file *file = file_of(r, value);
    file->busy &= ~(1u << value->reg);
    value->reg = NONE;
}

static void evict_furthest(allocator *r, register_file *file) {
    x86_value *victim = &r->p->values[file->holders[__builtin_ctz(file->usable & ~file->locked)]];
    for (uint32_t left = file->usable & ~file->locked; left; left &= left - 1) {
        x86_value *value = &r->p->values[file->holders[__builtin_ctz(left)]];
        if (value->next_use > victim->next_use) victim = value;
    }
    if (victim->home == NONE) {
        victim->home = r->free_count ? r->free_homes[--r->free_count] : new_home(r->p);
        move(r->a, victim, at_home(r->p, victim, 0), wherever(r->p, victim, 0));
    }
    vacate(r, victim);
}

static void occupy(allocator *r, vreg id, int number) {
    x86_value *value = &r->p->values[id];
    register_file *file = file_of(r, value);
    file->holders[number] = id;
    file->busy |= 1u << number;
    file->locked |= 1u << number;
    value->reg = (int8_t)number;
}

static void give_register(allocator *r, vreg id) {
    const x86_value *value = &r->p->values[id];
    if (value->pinned != NONE) return;
    register_file *file = file_of(r, value);
    if (!(file->usable & ~file->busy)) evict_furthest(r, file);
    occupy(r, id, __builtin_ctz(file->usable & ~file->busy));
}

static void fetch(allocator *r, vreg id) {
    x86_value *value = &r->p->values[id];
    if (value->reg != NONE) return;
    give_register(r, id);
    move(r->a, value, wherever(r->p, value, 0), at_home(r->p, value, 0));
}

static bool in_memory(const allocator *r, vreg id) { return r->p->values[id].reg == NONE; }

/* Whether the op may take over the value's register. */
static bool expires(const allocator *r, vreg id) {
    const x86_value *value = &r->p->values[id];
    return value->next_use == NO_USE && value->reg != NONE && value->pinned == NONE;
}

static void swap(vreg *a, vreg *b) {
    vreg held = *a;
    *a = *b;
    *b = held;
}

/* Overwrites an input that expires, or else one that has to be loaded anyway. */
static void choose_fma_form(const allocator *r, x86_op *op) {
    bool wide = op->mnemonic == X86(VFMADD231PD);
    vreg *in = op->in;
    op->flags |= OP_TIED;
    if (!expires(r, in[0]) && (expires(r, in[1]) || in_memory(r, in[1]))) swap(&in[0], &in[1]);
    if (!expires(r, in[0]) && (expires(r, in[2]) || !in_memory(r, in[0]))) {
        swap(&in[0], &in[2]);
        op->flags |= OP_COMMUTES;
    } else if (in_memory(r, in[1]) && !in_memory(r, in[2])) {
        swap(&in[1], &in[2]);
        op->mnemonic = wide ? X86(VFMADD132PD) : X86(VFMADD132PS);
    } else {
        op->mnemonic = wide ? X86(VFMADD213PD) : X86(VFMADD213PS);
    }
}

static void fetch_inputs(allocator *r, x86_op *op) {
    x86_value *values = r->p->values;
    int count = input_count(op);
    r->files[0].locked = r->files[1].locked = 0;
    for (int k = 0; k <= count; k++) {
        x86_value *value = &values[k < count ? op->in[k] : op->mask];
        value->next_use = k < count ? op->next_in[k] : op->next_mask;
        if (value->reg != NONE) file_of(r, value)->locked |= 1u << value->reg;
    }
    if (op->flags & OP_FMA) choose_fma_form(r, op);
    if (op->flags & OP_COMMUTES && in_memory(r, op->in[count - 2]))
        swap(&op->in[count - 2], &op->in[count - 1]);
    for (int k = op->flags & OP_TIED ? 1 : 0; k < count; k++)
        if (!folds(op, k)) fetch(r, op->in[k]);
    if (op->mask) fetch(r, op->mask);
}

static void place_result(allocator *r, const x86_op *op) {
    x86_program *p = r->p;
    x86_value *out = &p->values[op->out], *first = &p->values[op->in[0]];
    if (!(op->flags & OP_TIED)) {
        for (int k = 0; k < input_count(op); k++)
            if (expires(r, op->in[k])) vacate(r, &p->values[op->in[k]]);
        give_register(r, op->out);
    } else if (expires(r, op->in[0]) && out->pinned == NONE) {
        int number = first->reg;
        vacate(r, first);
        occupy(r, op->out, number);
    } else {
        give_register(r, op->out);
        move(r->a, out, wherever(p, out, 0), wherever(p, first, 0));
    }
    out->next_use = op->next_out;
}

static void release_if_dead(allocator *r, vreg id) {
    x86_value *value = &r->p->values[id];
    if (!id || value->next_use != NO_USE) return;
    vacate(r, value);
    if (value->shared || value->home == NONE) return;
    r->free_homes = cf_x86_grow(r->p->arena, r->free_homes, r->free_count, &r->free_capacity,
                                sizeof *r->free_homes);
    r->free_homes[r->free_count++] = value->home;
    value->home = NONE;
}

static void encode_op(allocator *r, const x86_op *op, const x86_operand *inputs, int count) {
    const x86_program *p = r->p;
    const x86_value *out = &p->values[op->out];
    bool on_masks = p->values[op->in[0]].opmask;
    x86_instruction instruction = {op->mnemonic, .evex = p->avx512 && !on_masks,
                                   .zeroing = op->flags & OP_ZEROING};
    x86_operand *next = instruction.operands;
    *next++ = op->flags & OP_STORE   ? cf_x86_locate(r->a, op->address)
              : op->flags & OP_FAULT ? reg(REG(EAX))
                                     : wherever(p, out, op->out_bytes);
    if (instruction.evex && !(op->flags & OP_UNMASKED))
        *next++ = op->mask ? wherever(p, &p->values[op->mask], 0) : reg(REG(K0));
    for (int k = op->flags & OP_TIED ? 1 : 0; k < count; k++)
        *next++ = inputs[k];
    if (op->flags & OP_LOAD) *next++ = cf_x86_locate(r->a, op->address);
    if (op->flags & OP_IMMEDIATE) *next = imm(op->immediate);
    cf_x86_encode(r->a, &instruction);
    if (op->flags & OP_FAULT) ASM(r->a, OR, reg(REG_FAULTS), reg(REG(EAX)));
}

static void assemble_op(allocator *r, x86_op *op) {
    x86_program *p = r->p;
    x86_value *out = &p->values[op->out];
    fetch_inputs(r, op);
    int count = input_count(op);
    x86_operand inputs[3];
    for (int k = 0; k < count; k++)
        inputs[k] = wherever(p, &p->values[op->in[k]], k == count - 1 ? op->last_bytes : 0);
    if (op->out) place_result(r, op);

    if (!(op->flags & OP_PARTIAL))
        encode_op(r, op, inputs, count);
    else if (op->flags & OP_LOAD)
        cf_x86_load_partial(r->a, op->address, out->reg);
    else
        cf_x86_store_partial(r->a, op->address, out->reg);

    if (out->shared && out->pinned == NONE)
        move(r->a, out, at_home(p, out, 0), wherever(p, out, 0));
    for (int k = 0; k < count; k++)
        release_if_dead(r, op->in[k]);
    release_if_dead(r, op->mask);
    release_if_dead(r, op->out);
}

void cf_x86_assemble_block(x86_assembler *a, x86_block_id id) {
    x86_program *p = a->program;
    allocator r = {.a = a, .p = p};
    r.files[0].usable = UINT32_MAX >> (32 - register_count(p));
    r.files[1].usable = (1u << OPMASK_COUNT) - 2; /* k0 cannot mask an op. */
    for (int i = 1; i < p->value_count; i++)
        if (p->values[i].pinned != NONE) r.files[0].usable &= ~(1u << p->values[i].pinned);
    for (int i = 0; i < p->blocks[id].count; i++)
        assemble_op(&r, &p->blocks[id].ops[i]);
}
