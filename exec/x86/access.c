/* Loads and stores: widening, narrowing, and tails that touch nothing past the row. */
#include "exec/x86/select.h"

static const uint16_t widening_loads[] = {
    [CF_MEM_U8] = X86(VPMOVZXBD),   [CF_MEM_I8] = X86(VPMOVSXBD),  [CF_MEM_U16] = X86(VPMOVZXWD),
    [CF_MEM_I16] = X86(VPMOVSXWD),  [CF_MEM_F16] = X86(VCVTPH2PS), [CF_MEM_BF16] = X86(VPMOVZXWD),
    [CF_MEM_BITS32] = X86(VMOVUPS), [CF_MEM_BITS64] = X86(VMOVUPS)};

/* By the bytes of an element. */
static const uint16_t masked_moves[] = {
    [1] = X86(VMOVDQU8), [2] = X86(VMOVDQU16), [4] = X86(VMOVUPS), [8] = X86(VMOVUPD)};
static const uint16_t broadcasts[] = {[1] = X86(VPBROADCASTB),
                                      [2] = X86(VPBROADCASTW),
                                      [4] = X86(VBROADCASTSS),
                                      [8] = X86(VBROADCASTSD)};

/* Where one register of a step lies. */
static x86_address address_of(const x86_program *p, const cf_inst *inst, int step, int part) {
    int size = cf_element_bytes(inst->variant), step_bytes = step_lanes(p) * size;
    return (x86_address){.arg = inst->arg,
                         .scale = size,
                         .bytes = size == 8 ? p->vector_bytes : step_bytes,
                         .offset = step * step_bytes + part * p->vector_bytes};
}

static vreg tail_mask(const x86_tail *tail, x86_address address, int part) {
    return address.scale == 8 ? tail->wide.part[part] : tail->narrow.part[0];
}

vreg cf_x86_broadcast(x86_program *p, int arg, int offset, int bytes) {
    return emit(p, (x86_op){.mnemonic = broadcasts[bytes],
                            .flags = OP_LOAD,
                            .address = {.arg = arg, .bytes = bytes, .offset = offset}});
}

static vreg load_tail(x86_program *p, x86_address address, vreg mask) {
    x86_op load = {.flags = OP_LOAD, .out_bytes = address.bytes, .address = address};
    if (p->avx512) {
        load.mnemonic = masked_moves[address.scale];
        load.flags |= OP_ZEROING;
        load.mask = mask;
    } else if (address.scale >= 4) {
        load.mnemonic = X86(VMASKMOVPS);
        load.in[0] = mask;
        load.flags |= OP_NO_FOLD;
    } else {
        load.flags |= OP_PARTIAL;
    }
    return emit(p, load);
}

static vreg load_part(x86_program *p, const cf_inst *load, int step, int part,
                      const x86_tail *tail) {
    x86_address address = address_of(p, load, step, part);
    x86_op widen = {.mnemonic = widening_loads[load->variant]};
    if (load->imm == CF_ACCESS_VECTOR && !tail) {
        widen.flags = OP_LOAD;
        widen.address = address;
        return emit(p, widen);
    }
    vreg raw = load->imm == CF_ACCESS_VECTOR ? load_tail(p, address, tail_mask(tail, address, part))
                                             : cf_x86_broadcast(p, load->arg, 0, address.scale);
    if (address.scale >= 4) return raw;
    widen.in[0] = raw;
    widen.last_bytes = address.bytes;
    return emit(p, widen);
}

x86_step cf_x86_load(x86_program *p, const cf_inst *load, int step, const x86_tail *tail) {
    x86_step result = {{load_part(p, load, step, 0, tail)}};
    if (load->variant == CF_MEM_BITS64) result.part[1] = load_part(p, load, step, 1, tail);
    if (load->variant == CF_MEM_BF16)
        result.part[0] = op_imm(p, X86(VPSLLD), result.part[0], 0, 16);
    return result;
}

/* `mask` is 0 outside the tail. */
static void store_bytes(x86_program *p, x86_address address, vreg value, vreg mask) {
    x86_op store = {.mnemonic = address.bytes == 8 ? X86(VMOVQ) : X86(VMOVUPS),
                    .flags = OP_STORE | OP_NO_FOLD,
                    .last_bytes = address.bytes,
                    .in = {value},
                    .address = address};
    if (mask && p->avx512) {
        store.mnemonic = masked_moves[address.scale];
        store.mask = mask;
    } else if (mask && address.scale >= 4) {
        store.mnemonic = X86(VMASKMOVPS);
        store.in[0] = mask;
        store.in[1] = value;
    } else if (mask) { /* It shifts the elements out as it goes, so it needs its own copy. */
        store.flags |= OP_PARTIAL | OP_TIED;
        store.out = cf_x86_value(p, false);
    }
    cf_x86_append(p, store);
}

/* Converting straight into memory saves a shuffle. */
static void store_halves(x86_program *p, x86_address address, vreg floats) {
    x86_op store = immediate_op(X86(VCVTPS2PH), floats, 0, CF_IR_NEAREST);
    store.flags |= OP_STORE;
    store.address = address;
    cf_x86_append(p, store);
}

/* Packing works within each 16 bytes. This puts the dwords of `count` packed steps in order. */
static vreg unscramble(x86_program *p, vreg packed, int count) {
    int32_t order[MAX_VECTOR_BYTES / 4];
    int dwords = step_lanes(p) / count, run = 4 / count;
    for (int i = 0; i < step_lanes(p); i++) {
        int step = i / dwords, within = i % dwords;
        order[i] = within / run * 4 + step * run + within % run;
    }
    return op2(p, X86(VPERMD), cf_x86_table(p, order), packed);
}

static vreg low_bytes(x86_program *p, vreg integers) {
    if (p->avx512)
        return emit(p, (x86_op){.mnemonic = X86(VPMOVDB),
                                .flags = OP_NO_FOLD,
                                .out_bytes = 16,
                                .in = {integers}});
    return unscramble(p, op2(p, X86(VPSHUFB), integers, constant(p, false, 0x0c080400)), 4);
}

static vreg narrow_step(x86_program *p, cf_ir_memory memory, vreg value) {
    if (memory == CF_MEM_F16) return cf_x86_to_halves(p, value);
    if (memory == CF_MEM_BF16) value = op_imm(p, X86(VPSRLD), value, 0, 16);
    int size = cf_element_bytes(memory);
    return size == 1 ? low_bytes(p, value) : size == 2 ? cf_x86_low_words(p, value) : value;
}

/* Narrows as many steps as fill one vector, in fewer shuffles than they would take apart. */
static vreg pack_steps(x86_program *p, const cf_inst *store, const x86_step *steps, int count) {
    vreg lanes[4];
    for (int i = 0; i < count; i++) {
        lanes[i] = steps[i].part[0];
        if (store->variant == CF_MEM_BF16)
            lanes[i] = op_imm(p, X86(VPSRLD), lanes[i], 0, 16);
        else if (!store->imm) /* Packing clamps. */
            lanes[i] =
                op2(p, X86(VANDPS), lanes[i], constant(p, false, count == 4 ? 0xff : 0xffff));
    }
    vreg packed = op2(p, X86(VPACKUSDW), lanes[0], lanes[1]);
    if (count == 4)
        packed = op2(p, X86(VPACKUSWB), packed, op2(p, X86(VPACKUSDW), lanes[2], lanes[3]));
    return unscramble(p, packed, count);
}

void cf_x86_store(x86_program *p, const cf_inst *store, const x86_step *steps, int count,
                  const x86_tail *tail) {
    int size = cf_element_bytes(store->variant), group = size == 1 ? 4 : 2;
    if (size < 4 && store->variant != CF_MEM_F16 && count % group == 0) {
        for (int step = 0; step < count; step += group) {
            x86_address address = address_of(p, store, step, 0);
            address.bytes = p->vector_bytes;
            store_bytes(p, address, pack_steps(p, store, steps + step, group), 0);
        }
        return;
    }
    for (int step = 0; step < count; step++) {
        for (int part = 0; part < (size == 8 ? 2 : 1); part++) {
            x86_address address = address_of(p, store, step, part);
            vreg value = steps[step].part[part];
            if (store->variant == CF_MEM_F16 && !tail)
                store_halves(p, address, value);
            else
                store_bytes(p, address, narrow_step(p, store->variant, value),
                            tail ? tail_mask(tail, address, part) : 0);
        }
    }
}
