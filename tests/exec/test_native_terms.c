/* Lowered terms in the native executor: their bits, and the life of their code. */
#include "tests/exec/twin_runs.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static cf_term terms[CF_MAX_TERMS];
static int term_count, arg_count;

static int add(cf_term term) {
    terms[term_count] = term;
    return term_count++;
}

static int load(cf_dtype dtype, cf_access access) {
    return add((cf_term){.kind = CF_TERM_LOAD, .dtype = dtype, .mode = access, .arg = arg_count++});
}

static int apply(cf_op op, cf_dtype dtype, int mode, int a, int b) {
    return add((cf_term){.kind = CF_TERM_OP, .op = op, .dtype = dtype, .mode = mode, .in = {a, b}});
}

/* Through the bitcast that makes a NaN canonical, so that the stored bytes can be compared. */
static void store(int value) {
    static const cf_dtype raw[] = {[1] = CF_U8, [2] = CF_U16, [4] = CF_U32, [8] = CF_U64};
    if (cf_is_float(terms[value].dtype))
        value = apply(CF_OP_BITCAST, raw[cf_dtypes[terms[value].dtype].size], 1, value, 0);
    add((cf_term){
        .kind = CF_TERM_STORE, .dtype = terms[value].dtype, .arg = arg_count++, .in = {value}});
}

static int operand(cf_dtype dtype) {
    int start = random_below(term_count);
    for (int i = start; i >= 0 && random_below(8); i--)
        if (terms[i].dtype == dtype && terms[i].kind <= CF_TERM_OP) return i;
    return load(dtype, random_below(3));
}

static int random_op(int value) {
    static const uint8_t any[] = {CF_OP_ADD, CF_OP_SUB, CF_OP_MUL,  CF_OP_MIN,  CF_OP_MAX,
                                  CF_OP_NEG, CF_OP_ABS, CF_OP_SIGN, CF_OP_LESS, CF_OP_EQUAL};
    static const uint8_t integers[] = {CF_OP_AND,        CF_OP_XOR,         CF_OP_NOT,
                                       CF_OP_SHIFT_LEFT, CF_OP_SHIFT_RIGHT, CF_OP_DIV,
                                       CF_OP_REMAINDER};
    static const uint8_t floats[] = {CF_OP_DIV, CF_OP_SQRT, CF_OP_ROUND, CF_OP_EXP,
                                     CF_OP_LOG, CF_OP_TANH, CF_OP_ERF,   CF_OP_SIGMOID};
    cf_dtype dtype = terms[value].dtype;
    if (dtype == CF_BOOL || random_below(3) == 0)
        return apply(CF_OP_CAST, random_below(CF_STRING), random_below(3), value, 0);
    cf_op op = random_below(2) || cf_dtypes[dtype].size == 8 ? any[random_below(CF_COUNT(any))]
               : cf_is_int(dtype) ? integers[random_below(CF_COUNT(integers))]
                                  : floats[random_below(CF_COUNT(floats))];
    int other = cf_ops[op].arity == 2 ? operand(dtype) : 0;
    return apply(op, cf_op_is(op, CF_COMPARES) ? CF_BOOL : dtype, 0, value, other);
}

static cf_ir lowered(void) {
    cf_ir ir;
    if (cf_lower(terms, term_count, &ir) != CF_OK) ck_abort_msg("%s", cf_last_error());
    term_count = arg_count = 0;
    return ir;
}

static cf_code *compiled(const cf_ir *ir, cf_isa isa) {
    const char *declined;
    cf_code *code = cf_native_compile(ir, isa, &declined);
    if (!code) ck_abort_msg("%s\n%.2000s", declined, cf_ir_format(ir));
    return code;
}

static void compare_terms(cf_isa isa, int seed) {
    cf_ir ir = lowered();
    compare_executors(&ir, compiled(&ir, isa), seed);
    cf_ir_free(&ir);
}

START_TEST(every_cast_agrees) {
    for (int seed = 0; seed < CF_STRING * CF_STRING * 3; seed++) {
        int source = load(seed / 3 / CF_STRING, CF_ACCESS_VECTOR);
        store(apply(CF_OP_CAST, seed / 3 % CF_STRING, seed % 3, source, 0));
        compare_terms(_i, seed);
    }
}
END_TEST

START_TEST(random_chains_agree) {
    for (int seed = 0; seed < 600; seed++) {
        random_state = (uint64_t)seed;
        int value = load(random_below(CF_STRING), CF_ACCESS_VECTOR);
        for (int ops = 1 + random_below(seed % 10 ? 6 : 50); ops; ops--) {
            value = random_op(value);
            if (ops == 1 || random_below(3) == 0) store(value);
        }
        compare_terms(_i, seed);
    }
}
END_TEST

static int quantised(float x, float low, float high, int least, int largest) {
    if (isnan(x) || isnan(low) || isnan(high)) return 0;
    return (int)fminf(fmaxf(fminf(fmaxf(x, low), high), (float)least), (float)largest);
}

/* Lowering folds the clamp into the cast, for both executors, so this has an oracle of its own. */
START_TEST(a_clamp_before_a_narrow_cast_keeps_its_meaning) {
    static const float values[] = {NAN, -INFINITY, -300, -7.5f, -0.0f, 0, 0.9f, 100.5f, 255, 1e10f};
    enum { KINDS = CF_COUNT(values), COUNT = 8 * KINDS + 3 };
    float x[COUNT], low, high;
    uint8_t narrow[COUNT];
    int32_t wide[COUNT];
    cf_loop_arg args[] = {{(char *)x, 0},
                          {(char *)&low, 0},
                          {(char *)&high, 0},
                          {(char *)narrow, 0},
                          {(char *)wide, 0}};
    for (int i = 0; i < COUNT; i++)
        x[i] = values[i % KINDS];
    for (int least = -128; least <= 0; least += 128) {
        int value = load(CF_F32, CF_ACCESS_VECTOR);
        value = apply(CF_OP_MAX, CF_F32, 0, value, load(CF_F32, CF_ACCESS_SCALAR));
        value = apply(CF_OP_MIN, CF_F32, 0, load(CF_F32, CF_ACCESS_ROW), value);
        value = apply(CF_OP_CAST, least ? CF_I8 : CF_U8, 0, value, 0);
        store(value);
        store(apply(CF_OP_CAST, CF_I32, 0, value, 0));
        cf_ir ir = lowered();
        cf_code *code = compiled(&ir, _i);
        for (int pair = 0; pair < KINDS * KINDS; pair++) {
            low = values[pair / KINDS], high = values[pair % KINDS];
            run_code(code, (cf_loop_call){.args = args, .rows = 1, .cols = COUNT});
            for (int i = 0; i < COUNT; i++) {
                int want = quantised(x[i], low, high, least, least + 255);
                if (wide[i] != want || narrow[i] != (uint8_t)want)
                    ck_abort_msg("%g in [%g, %g]: %d and %d, not %d", x[i], low, high, narrow[i],
                                 wide[i], want);
            }
        }
        code->free(code);
        cf_ir_free(&ir);
    }
}
END_TEST

/* Argument 1 = argument 0 squared, in f32. */
static cf_ir square(void) {
    int x = load(CF_F32, CF_ACCESS_VECTOR);
    store(apply(CF_OP_MUL, CF_F32, 0, x, x));
    return lowered();
}

static bool squares_in_place(const cf_code *code) {
    enum { COUNT = 77 };
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    cf_loop_arg args[] = {{(char *)values, 0}, {(char *)values, 0}};
    run_code(code, (cf_loop_call){.args = args, .rows = 2, .cols = COUNT});
    bool right = true;
    for (int i = 0; i < COUNT; i++)
        right &= values[i] == (float)(i * i) * (float)(i * i);
    return right;
}

START_TEST(each_row_sees_the_last_and_no_element_is_computed_twice) {
    cf_ir ir = square();
    cf_code *code = compiled(&ir, _i);
    ck_assert(squares_in_place(code));
    code->free(code);
    cf_ir_free(&ir);
}
END_TEST

START_TEST(the_disassembly_shows_the_whole_kernel) {
    cf_ir ir = square();
    cf_code *code = compiled(&ir, _i);
    char *text = cf_native_disassemble(code);
    ck_assert_ptr_nonnull(strstr(text, _i == CF_ISA_AVX512 ? "vmulps zmm" : "vmulps ymm"));
    ck_assert_str_eq(text + strlen(text) - strlen("ret\n"), "ret\n");
    cf_free(text);
    code->free(code);
    cf_ir_free(&ir);
}
END_TEST

START_TEST(a_library_call_is_declined) {
    store(apply(CF_OP_SIN, CF_F64, 0, load(CF_F64, CF_ACCESS_VECTOR), 0));
    cf_ir ir = lowered();
    const char *declined;
    ck_assert_ptr_null(cf_native_compile(&ir, cf_cpu_isa(), &declined));
    ck_assert_ptr_nonnull(strstr(declined, cf_cpu_isa() == CF_ISA_BASELINE ? "AVX2" : "library"));
    cf_ir_free(&ir);
}
END_TEST

static void *compile_run_and_free(void *ir) {
    bool right = true;
    for (int i = 0; i < 100 && right; i++) {
        const char *declined;
        cf_code *code = cf_native_compile(ir, cf_cpu_isa(), &declined);
        right = code && squares_in_place(code);
        if (code) code->free(code);
    }
    return right ? ir : NULL;
}

START_TEST(threads_and_a_forked_child_compile_side_by_side) {
    cf_ir ir = square();
    cf_code *inherited = compiled(&ir, _i);
    pid_t child = fork();
    if (child == 0) _exit(!(squares_in_place(inherited) && compile_run_and_free(&ir)));
    inherited->free(inherited);
    pthread_t threads[3];
    for (size_t i = 0; i < CF_COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, compile_run_and_free, &ir), 0);
    for (size_t i = 0; i < CF_COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        ck_assert_ptr_nonnull(result);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    cf_ir_free(&ir);
}
END_TEST

static bool file_has(const char *path, const char *text) {
    FILE *file = fopen(path, "r");
    char line[1024];
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = strstr(line, text) != NULL;
    if (file) fclose(file);
    return found;
}

START_TEST(perf_gets_names_only_when_asked) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)getpid());
    unlink(path);
    cf_ir ir = square();
    for (int asked = 0; asked < 2; asked++) {
        setenv("CASTFUSE_PERF_MAP", asked ? "1" : "0", 1);
        cf_code *code = compiled(&ir, _i);
        ck_assert_int_eq(file_has(path, " castfuse_kernel_"), asked);
        code->free(code);
    }
    unsetenv("CASTFUSE_PERF_MAP");
    unlink(path);
    cf_ir_free(&ir);
}
END_TEST

#ifdef __x86_64__
#include "exec/x86/pages.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

START_TEST(code_memory_is_bounded_and_reclaimed) {
    cf_ir ir = square();
    const char *declined;
    cf_code *code = compiled(&ir, _i);
    ck_assert(!file_has("/proc/self/maps", " rwx"));
    size_t rest = CF_X86_CODE_BUDGET - cf_x86_mapped_bytes();
    uint8_t *filler = calloc(rest, 1);
    const uint8_t *pages = cf_x86_map(filler, rest, &declined);
    ck_assert_ptr_null(cf_native_compile(&ir, _i, &declined));
    ck_assert_ptr_nonnull(strstr(declined, "budget"));
    code->free(code);
    code = compiled(&ir, _i);
    code->free(code);
    cf_x86_unmap(pages, rest);
    ck_assert_uint_eq(cf_x86_mapped_bytes(), 0);
    free(filler);
    cf_ir_free(&ir);
}
END_TEST

START_TEST(any_allocation_may_fail) {
    cf_ir ir = square();
    cf_code *code = NULL;
    for (int nth = 1; !code; nth++) {
        const char *declined;
        cf_fail_allocation(nth);
        code = cf_native_compile(&ir, _i, &declined);
        ck_assert_int_eq(cf_fail_allocation(0) == 0, !code);
        ck_assert(code || (strstr(declined, "memory") && cf_x86_mapped_bytes() == 0));
    }
    ck_assert(squares_in_place(code));
    code->free(code);
    cf_ir_free(&ir);
}
END_TEST

/* As systemd's MemoryDenyWriteExecute does, for this process alone. */
static bool forbid_executable_memory(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {CF_COUNT(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool falls_back_with_a_reason(cf_isa isa) {
    int x = load(CF_F32, CF_ACCESS_VECTOR);
    store(apply(CF_OP_MUL, CF_F32, 0, x, x));
    cf_loop *loop = cf_loop_get(terms, term_count, CF_EXECUTOR_NATIVE, isa);
    return loop && !loop->native && strstr(loop->declined, "forbids") &&
           squares_in_place(loop->code) && cf_x86_mapped_bytes() == 0;
}

START_TEST(a_host_that_forbids_executable_memory_gets_the_portable_executor) {
    enum { NO_SECCOMP = 2 };
    pid_t child = fork();
    if (child == 0) _exit(forbid_executable_memory() ? !falls_back_with_a_reason(_i) : NO_SECCOMP);
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == NO_SECCOMP)
        puts("skipped: this kernel has no seccomp filters");
    else
        ck_assert_int_eq(status, 0);
}
END_TEST
#endif

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("native terms", &tests);
    int end = (int)cf_cpu_isa() + 1, best = end > CF_ISA_AVX2 ? end - 1 : end;
    tcase_add_loop_test(tests, every_cast_agrees, CF_ISA_AVX2, end);
    tcase_add_loop_test(tests, random_chains_agree, CF_ISA_AVX2, end);
    tcase_add_loop_test(tests, each_row_sees_the_last_and_no_element_is_computed_twice, CF_ISA_AVX2,
                        end);
    tcase_add_loop_test(tests, the_disassembly_shows_the_whole_kernel, CF_ISA_AVX2, end);
    tcase_add_loop_test(tests, a_clamp_before_a_narrow_cast_keeps_its_meaning, CF_ISA_AVX2, end);
    tcase_add_test(tests, a_library_call_is_declined);
    tcase_add_loop_test(tests, threads_and_a_forked_child_compile_side_by_side, best, end);
    tcase_add_loop_test(tests, perf_gets_names_only_when_asked, best, end);
#ifdef __x86_64__
    tcase_add_loop_test(tests, code_memory_is_bounded_and_reclaimed, best, end);
    tcase_add_loop_test(tests, any_allocation_may_fail, best, end);
    tcase_add_loop_test(tests, a_host_that_forbids_executable_memory_gets_the_portable_executor,
                        best, end);
#endif
    return suite;
}
