#include "exec/x86/program.h"

#include <string.h>

void *cf_x86_grow(cf_arena *arena, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity) return items;
    *capacity = count ? 2 * count : 16;
    void *larger = cf_arena_alloc(arena, (size_t)*capacity, item_size);
    return count ? memcpy(larger, items, (size_t)count * item_size) : larger;
}

vreg cf_x86_value(x86_program *p, bool opmask) {
    p->values =
        cf_x86_grow(p->arena, p->values, p->value_count, &p->value_capacity, sizeof *p->values);
    p->values[p->value_count] = (x86_value){.opmask = opmask,
                                            .block = p->current,
                                            .pinned = NONE,
                                            .reg = NONE,
                                            .producer = NONE,
                                            .home = NONE,
                                            .next_use = NO_USE};
    return p->value_count++;
}

static vreg intern(x86_program *p, const void *bytes, bool opmask) {
    uint64_t bits;
    memcpy(&bits, bytes, sizeof bits);
    for (int i = 0; i < p->constant_count; i++) {
        const x86_value *known = &p->values[p->constants[i]];
        if (known->bits == bits && known->opmask == opmask &&
            memcmp(known->constant, bytes, (size_t)p->vector_bytes) == 0)
            return p->constants[i];
    }
    vreg id = cf_x86_value(p, opmask);
    p->values[id].block = BLOCK_ONCE;
    p->values[id].shared = true;
    p->values[id].bits = bits;
    p->values[id].constant = cf_arena_copy(p->arena, bytes, (size_t)p->vector_bytes, 1);
    p->constants = cf_x86_grow(p->arena, p->constants, p->constant_count, &p->constant_capacity,
                               sizeof *p->constants);
    return p->constants[p->constant_count++] = id;
}

vreg cf_x86_table(x86_program *p, const void *bytes) { return intern(p, bytes, false); }

vreg cf_x86_splat(x86_program *p, uint64_t bits, bool opmask) {
    uint64_t lanes[MAX_VECTOR_BYTES / sizeof bits];
    for (size_t i = 0; i < sizeof lanes / sizeof bits; i++)
        lanes[i] = bits;
    vreg id = intern(p, lanes, opmask);
    p->values[id].splat = true;
    return id;
}

vreg cf_x86_append(x86_program *p, x86_op op) {
    x86_block *block = &p->blocks[p->current];
    block->ops = cf_x86_grow(p->arena, block->ops, block->count, &block->capacity, sizeof op);
    if (op.out && !p->values[op.out].variable) p->values[op.out].producer = block->count;
    block->ops[block->count++] = op;
    return op.out;
}

x86_op *cf_x86_producer(const x86_program *p, vreg value) {
    const x86_value *v = &p->values[value];
    if (v->block != p->current || v->producer == NONE) return NULL;
    return &p->blocks[p->current].ops[v->producer];
}

static void drop_dead_ops(x86_program *p, x86_block_id id) {
    x86_block *block = &p->blocks[id];
    int first = block->count;
    for (int i = block->count - 1; i >= 0; i--) {
        const x86_op *op = &block->ops[i];
        const x86_value *out = &p->values[op->out];
        if (!(op->flags & (OP_STORE | OP_FAULT)) && !out->uses && !out->variable) continue;
        const vreg reads[] = {op->in[0], op->in[1], op->in[2], op->mask};
        for (int k = 0; k < 4; k++) {
            if (!reads[k]) continue;
            x86_value *value = &p->values[reads[k]];
            value->uses++;
            value->shared |= value->block != id;
        }
        block->ops[--first] = *op;
    }
    block->count -= first;
    if (first) memmove(block->ops, block->ops + first, (size_t)block->count * sizeof *block->ops);
}

/* Makes the op read input k from memory, if that is a plain load with no other use. Loads before
 * `first` stay, since a store in between might overwrite them. */
static bool fold_load(x86_program *p, x86_op *op, int k, int first) {
    x86_value *value = &p->values[op->in[k]];
    const x86_op *load = cf_x86_producer(p, op->in[k]);
    if (!load || value->producer < first || value->uses != 1 || load->mnemonic != X86(VMOVUPS) ||
        load->flags != OP_LOAD)
        return false;
    op->in[0] = op->in[!k];
    op->in[1] = 0;
    op->flags = OP_LOAD | OP_NO_FOLD;
    op->address = load->address;
    value->uses = 0;
    return true;
}

static void count_uses(x86_program *p, const x86_block *block, int change) {
    for (const x86_op *op = block->ops; op < block->ops + block->count; op++)
        for (int k = 0; k < input_count(op); k++)
            p->values[op->in[k]].uses += change;
}

void cf_x86_fold_loads(x86_program *p) {
    x86_block *block = &p->blocks[p->current];
    count_uses(p, block, 1);
    for (int i = 0, first = 0; i < block->count; i++) {
        x86_op *op = &block->ops[i];
        if (op->flags & OP_STORE) first = i;
        if ((op->flags & ~OP_COMMUTES) != OP_LANEWISE) continue;
        if (!fold_load(p, op, 1, first) && op->flags & OP_COMMUTES) fold_load(p, op, 0, first);
    }
    count_uses(p, block, -1);
}

static bool needs_temporary(const x86_value *value) { return !value->shared && !value->opmask; }

/* Returns 1 if this is the last use of a vector that is the block's own. */
static int note_use(x86_program *p, vreg id, int position) {
    if (!id) return 0;
    x86_value *value = &p->values[id];
    bool last = value->next_use == NO_USE;
    value->next_use = position;
    return last && needs_temporary(value);
}

void cf_x86_analyse(x86_program *p, x86_block_id id) {
    drop_dead_ops(p, id);
    x86_block *block = &p->blocks[id];
    for (int i = 0; i < p->value_count; i++)
        p->values[i].next_use = NO_USE;
    int live = 0;
    for (int i = block->count - 1; i >= 0; i--) {
        x86_op *op = &block->ops[i];
        x86_value *out = &p->values[op->out];
        op->next_out = out->next_use;
        live -= out->next_use != NO_USE && needs_temporary(out);
        out->next_use = NO_USE;
        op->next_mask = p->values[op->mask].next_use;
        for (int k = 0; k < 3; k++)
            op->next_in[k] = p->values[op->in[k]].next_use;
        for (int k = 0; k < 3; k++)
            live += note_use(p, op->in[k], i);
        note_use(p, op->mask, i);
        if (live > block->pressure) block->pressure = live;
    }
}
