/* What it costs to lower and compile a kernel of 20 ops, with no cache. */
#include "bench/suite.h"
#include "core/integers.h"
#include "exec/loop.h"

enum { OPS = 20 };

typedef struct {
    cf_term terms[2 * OPS + 2];
    int count, args;
} term_list;

static int add_term(term_list *list, cf_term term) {
    if (term.kind != CF_TERM_OP) term.arg = list->args++;
    list->terms[list->count] = term;
    return list->count++;
}

/* f16 in and out, around arithmetic on scalars with `middle` half way. */
static void make_terms(term_list *list, cf_op middle) {
    static const cf_op arithmetic[] = {CF_OP_MUL, CF_OP_ADD, CF_OP_SUB, CF_OP_MUL, CF_OP_DIV};
    int last = add_term(list, (cf_term){CF_TERM_LOAD, .dtype = CF_F16});
    for (int i = 0; i < OPS; i++) {
        cf_term term = {CF_TERM_OP, arithmetic[i % CF_COUNT(arithmetic)], CF_F32, .in = {last}};
        if (i == OPS / 2) term.op = middle;
        if (i == 0 || i == OPS - 1) term.op = CF_OP_CAST;
        if (i == OPS - 1) term.dtype = CF_F16;
        if (cf_ops[term.op].arity == 2)
            term.in[1] =
                add_term(list, (cf_term){CF_TERM_LOAD, .dtype = CF_F32, .mode = CF_ACCESS_SCALAR});
        last = add_term(list, term);
    }
    add_term(list, (cf_term){CF_TERM_STORE, .dtype = CF_F16, .in = {last}});
}

static void compile(const void *const *in, void *const *out, void *context) {
    (void)in, (void)out;
    const term_list *list = context;
    cf_isa isa = (cf_isa)cf_device_get(bench_device(), CF_SETTING_ISA);
    cf_ir ir;
    bench_check(cf_lower(list->terms, list->count, &ir));
    const char *declined;
    cf_code *code = cf_native_compile(&ir, isa, &declined);
    if (!code) code = cf_portable_compile(&ir, isa);
    bench_check(code ? CF_OK : CF_ERR_MEMORY);
    code->free(code);
    cf_ir_free(&ir);
}

static void add_compile(const char *name, cf_op middle) {
    bench_row *row = bench_begin("compile/%s", name);
    if (!row) return;
    term_list list = {0};
    make_terms(&list, middle);
    bench_call(row, compile, &list);
    bench_work(row, OPS, "op");
    bench_end(row);
}

BENCH_ROWS(compile) {
    add_compile("arithmetic", CF_OP_ADD);
    add_compile("with-tanh", CF_OP_TANH);
}
