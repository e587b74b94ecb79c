#include "tests/support/loops.h"

#include "core/memory.h"
#include "tests/support/suite.h"

bool test_run_terms(int backend, const cf_term *terms, int count, cf_loop_call call) {
    /* Check writes to a file at every assertion that passes, which these callers cannot afford. */
    static cf_device *devices[TEST_BACKENDS];
    if (!devices[backend]) devices[backend] = test_device(backend);
    cf_settings settings = devices[backend]->settings;
    cf_loop *loop = cf_loop_get(terms, count, settings.executor, settings.isa);
    call.scratch = loop ? cf_malloc_aligned(loop->code->scratch_bytes + 1) : NULL;
    if (!call.scratch) ck_abort_msg("%s", cf_last_error());
    bool fault = loop->code->run(loop->code, &call);
    cf_free(call.scratch);
    cf_loop_release(loop);
    return fault;
}

bool test_run_op(int backend, cf_term op, cf_dtype from, const void *const *operands, void *result,
                 int64_t count) {
    cf_term terms[5];
    cf_loop_arg args[4];
    int arity = cf_ops[op.op].arity;
    for (int i = 0; i < arity; i++) {
        terms[i] = (cf_term){.kind = CF_TERM_LOAD, .dtype = from, .arg = i};
        args[i] = (cf_loop_arg){.data = (char *)operands[i]};
        op.in[i] = i;
    }
    terms[arity] = op;
    cf_dtype stored = op.kind == CF_TERM_FAULT ? CF_BOOL : op.dtype;
    terms[arity + 1] =
        (cf_term){.kind = CF_TERM_STORE, .dtype = stored, .arg = arity, .in = {arity}};
    args[arity] = (cf_loop_arg){.data = result};
    cf_loop_call call = {.args = args, .rows = 1, .cols = count};
    return test_run_terms(backend, terms, arity + 2, call);
}
