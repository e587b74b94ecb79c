/* Random IR gives the same bits in the native executor as in the portable one. */
#include "tests/exec/twin_runs.h"

enum { MOST_INSTS = 8192, LANE_TYPES = CF_IR_MASK };

static cf_inst insts[MOST_INSTS];
static bool consumed[MOST_INSTS];
static cf_ir ir = {.insts = insts};

static bool is_real(cf_ir_type type) { return type == CF_IR_F32 || type == CF_IR_F64; }
static int size_of(cf_ir_type type) { return type == CF_IR_I64 || type == CF_IR_F64 ? 8 : 4; }
static cf_ir_type same_width(cf_ir_type type) { return type ^ 2; }
static bool has_args_to_spare(void) { return ir.arg_count < CF_MAX_LOOP_ARGS - 16; }

static int add(cf_inst inst) {
    if (inst.op != CF_IR_LOAD) inst.access = CF_ACCESS_SCALAR;
    for (int k = 0; k < cf_ir_ops[inst.op].operands; k++) {
        consumed[inst.in[k]] = true;
        if (insts[inst.in[k]].access < inst.access) inst.access = insts[inst.in[k]].access;
    }
    consumed[ir.count] = cf_ir_op_is(inst.op, CF_IR_EFFECT);
    if (consumed[ir.count]) inst.access = CF_ACCESS_VECTOR;
    insts[ir.count] = inst;
    return ir.count++;
}

static int apply(cf_ir_op op, cf_ir_type type, int a, int b, int c) {
    return add((cf_inst){.op = op, .type = type, .in = {a, b, c}});
}

static int literal(cf_ir_type type, uint64_t bits) {
    return add((cf_inst){
        .op = CF_IR_CONST, .type = type, .imm = size_of(type) == 8 ? bits : (uint32_t)bits});
}

static int number(cf_ir_type type, double value) {
    return literal(type, float_bits(value, size_of(type)));
}

static cf_ir_memory random_memory(cf_ir_type type) {
    if (size_of(type) == 8) return CF_MEM_BITS64;
    if (random_below(3) == 0) return CF_MEM_BITS32;
    return is_real(type) ? CF_MEM_F16 + random_below(2) : random_below(CF_MEM_F16);
}

static int leaf(cf_ir_type type) {
    if (type == CF_IR_MASK) return literal(type, (uint64_t)random_below(2));
    if (random_below(4) == 0 || !has_args_to_spare())
        return literal(type, awkward_bits(size_of(type), is_real(type)));
    cf_access access = random_below(3) ? CF_ACCESS_VECTOR : CF_ACCESS_ROW + random_below(2);
    return add((cf_inst){.op = CF_IR_LOAD,
                         .type = type,
                         .variant = random_memory(type),
                         .access = access,
                         .arg = ir.arg_count++,
                         .imm = access});
}

/* The latest value makes a chain for the peepholes, and any earlier one makes pressure. */
static int pick(cf_ir_type type) {
    int way = random_below(8);
    if (ir.count && (way >= 2 || type == CF_IR_MASK))
        for (int i = way < 5 ? ir.count - 1 : random_below(ir.count); i >= 0; i--)
            if (insts[i].type == type && !cf_ir_op_is(insts[i].op, CF_IR_EFFECT)) return i;
    return leaf(type);
}

/* A NaN's payload is the executor's own affair, so it is fixed before anything reads the bits. */
static int settled(int value) {
    cf_ir_type type = insts[value].type;
    if (!is_real(type)) return value;
    int nan = apply(CF_IR_NE, CF_IR_MASK, value, value, 0);
    return apply(CF_IR_SELECT, type, nan, number(type, NAN), value);
}

static int clamped(int value, double low, double high) {
    value = apply(CF_IR_GREATER, CF_IR_F32, value, number(CF_IR_F32, low), 0);
    return apply(CF_IR_LESSER, CF_IR_F32, value, number(CF_IR_F32, high), 0);
}

static void add_scale(void) {
    int fraction = clamped(pick(CF_IR_F32), 0.5, 2);
    int whole =
        apply(CF_IR_CONVERT, CF_IR_F32,
              apply(CF_IR_SHR, CF_IR_I32, pick(CF_IR_I32), literal(CF_IR_I32, 23), 0), 0, 0);
    apply(CF_IR_SCALE, CF_IR_F32, fraction, clamped(whole, -254, 252), 0);
}

static void add_store(int value) {
    cf_ir_type type = insts[value].type;
    add((cf_inst){.op = CF_IR_STORE,
                  .type = type,
                  .variant = random_memory(type),
                  .arg = ir.arg_count++,
                  .in = {settled(value)}});
}

static void add_effect(cf_ir_op op, cf_ir_type type) {
    static const uint8_t reductions[] = {CF_IR_ADD, CF_IR_MUL,   CF_IR_MIN,
                                         CF_IR_MAX, CF_IR_MIN_U, CF_IR_MAX_U};
    if (op == CF_IR_CHECK) {
        int a = pick(type), b = pick(type);
        apply(op, CF_IR_MASK, apply(CF_IR_EQ, CF_IR_MASK, a, b, 0), 0, 0);
    } else if (op == CF_IR_STORE) {
        add_store(pick(type));
    } else {
        cf_inst reduce = {.op = op, .type = type, .in = {pick(type)}};
        reduce.variant = reductions[random_below(is_real(type) ? 4 : 6)];
        reduce.arg = ir.arg_count++;
        add(reduce);
    }
}

static void add_conversion(cf_ir_op op, cf_ir_type type) {
    if (op == CF_IR_BITCAST) apply(op, same_width(type), settled(pick(type)), 0, 0);
    if (op == CF_IR_CONVERT)
        apply(op, (type + 1 + random_below(LANE_TYPES - 1)) % LANE_TYPES, pick(type), 0, 0);
    if (op == CF_IR_TO_F16) apply(op, CF_IR_I32, settled(pick(CF_IR_F32)), 0, 0);
    if (op == CF_IR_ROUND_F16) apply(op, CF_IR_F32, pick(CF_IR_F32), 0, 0);
    if (op != CF_IR_FROM_F16) return;
    int bits = pick(CF_IR_I32);
    apply(op, CF_IR_F32, apply(CF_IR_AND, CF_IR_I32, bits, literal(CF_IR_I32, 0xffff), 0), 0, 0);
}

static cf_ir_type operand_type(cf_ir_op op, cf_ir_type type) {
    bool logic = cf_ir_op_is(op, CF_IR_BITWISE);
    if ((logic || op == CF_IR_SELECT) && random_below(5) == 0) return CF_IR_MASK;
    bool integers = cf_ir_op_is(op, CF_IR_INT_ONLY);
    bool reals = cf_ir_op_is(op, CF_IR_FLOAT_ONLY);
    return (integers && is_real(type)) || (reals && !is_real(type)) ? same_width(type) : type;
}

static void add_lane_op(cf_ir_op op, cf_ir_type type) {
    type = operand_type(op, type);
    cf_inst inst = {.op = op, .type = cf_ir_op_is(op, CF_IR_COMPARES) ? CF_IR_MASK : type};
    if (op == CF_IR_ROUND) inst.variant = random_below(4);
    for (int k = 0; k < cf_ir_ops[op].operands; k++) {
        inst.in[k] = pick(op == CF_IR_SELECT && k == 0 ? CF_IR_MASK : type);
        if (cf_ir_op_is(op, CF_IR_BITWISE)) inst.in[k] = settled(inst.in[k]);
    }
    add(inst);
}

static void add_random_op(cf_ir_type type) {
    static const cf_ir_op bitwise[] = {CF_IR_AND, CF_IR_OR, CF_IR_XOR};
    cf_ir_op op;
    do
        op = random_below(CF_IR_OP_COUNT);
    while (cf_ir_ops[op].operands == 0 || cf_ir_op_is(op, CF_IR_CALLS));
    if (random_below(4) == 0) op = random_below(2) ? CF_IR_SELECT : bitwise[random_below(3)];
    if (op == CF_IR_SCALE)
        add_scale();
    else if (cf_ir_op_is(op, CF_IR_CONVERTS))
        add_conversion(op, type);
    else if (!cf_ir_op_is(op, CF_IR_EFFECT))
        add_lane_op(op, type);
    else if (has_args_to_spare())
        add_effect(op, type);
}

/* Adds up the bits of every value that nothing uses, so that all of them count. */
static void store_leftovers(void) {
    int sums[2] = {-1, -1};
    for (int i = 0, count = ir.count; i < count; i++) {
        if (consumed[i]) continue;
        int bits = settled(i);
        if (is_real(insts[i].type))
            bits = apply(CF_IR_BITCAST, same_width(insts[i].type), bits, 0, 0);
        if (insts[i].type == CF_IR_MASK) {
            int yes = literal(CF_IR_I32, (uint64_t)i + 1), no = literal(CF_IR_I32, 0);
            bits = apply(CF_IR_SELECT, CF_IR_I32, i, yes, no);
        }
        int *sum = &sums[insts[bits].type];
        *sum = *sum < 0 ? bits : apply(CF_IR_ADD, insts[bits].type, *sum, bits, 0);
    }
    for (cf_ir_type type = CF_IR_I32; type <= CF_IR_I64; type++)
        if (sums[type] >= 0)
            add((cf_inst){.op = CF_IR_STORE,
                          .type = type,
                          .variant = CF_MEM_BITS32 + type,
                          .arg = ir.arg_count++,
                          .in = {sums[type]}});
}

static void check_programs(cf_isa isa, int programs, int most_ops) {
    for (int seed = 0; seed < programs; seed++) {
        random_state = (uint64_t)seed * 1000 + (uint64_t)most_ops;
        ir.count = ir.arg_count = 0;
        cf_ir_type favourite = random_below(LANE_TYPES);
        for (int ops = 1 + random_below(most_ops); ops; ops--)
            add_random_op(random_below(2) ? favourite : (cf_ir_type)random_below(LANE_TYPES));
        store_leftovers();
        const char *declined;
        cf_code *native = cf_native_compile(&ir, isa, &declined);
        if (!native) ck_abort_msg("seed %d: %s\n%.2000s", seed, declined, cf_ir_format(&ir));
        compare_executors(&ir, native, seed);
    }
}

START_TEST(single_ops_agree) { check_programs(_i, 3000, 2); }
END_TEST

START_TEST(short_programs_agree) { check_programs(_i, 1500, 16); }
END_TEST

START_TEST(programs_that_spill_agree) { check_programs(_i, 100, 400); }
END_TEST

START_TEST(baseline_is_declined) {
    add_store(leaf(CF_IR_I32));
    const char *declined;
    ck_assert_ptr_null(cf_native_compile(&ir, CF_ISA_BASELINE, &declined));
    ck_assert_ptr_nonnull(strstr(declined, "AVX2"));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("native ir", &tests);
    int end = (int)cf_cpu_isa() + 1;
    tcase_add_loop_test(tests, single_ops_agree, CF_ISA_AVX2, end);
    tcase_add_loop_test(tests, short_programs_agree, CF_ISA_AVX2, end);
    tcase_add_loop_test(tests, programs_that_spill_agree, CF_ISA_AVX2, end);
    tcase_add_test(tests, baseline_is_declined);
    return suite;
}
