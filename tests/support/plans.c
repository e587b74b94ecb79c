#include "tests/support/plans.h"

#include "ops/function.h"

test_plan_facts test_facts_of(const cf_function *function) {
    const cf_plan *plan = function->compiled->plain->plan;
    test_plan_facts facts = {.kernels = plan->step_count, .workspace = plan->workspace_bytes};
    for (int n = 0; n < plan->recorded->count; n++) {
        if (cf_node_is_cast(&plan->recorded->nodes[n])) facts.casts[plan->fates[n].cast]++;
        facts.reasons |= (uint64_t)1 << plan->fates[n].why;
    }
    for (const cf_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        ck_assert_msg(plan->places[step->root].why != CF_WHY_NONE, "a kernel ends for no reason");
        facts.reasons |= (uint64_t)1 << plan->places[step->root].why;
        facts.kinds |= (uint64_t)1 << step->kind;
    }
    return facts;
}

test_plan_facts test_plan(cf_tensor *const *outputs, size_t count) {
    cf_function *function;
    ck_assert_ok(cf_function_build(NULL, 0, outputs, count, false, &function));
    test_plan_facts facts = test_facts_of(function);
    cf_function_release(function);
    return facts;
}

cf_tensor *test_zeros(cf_device *device, cf_dtype dtype, cf_dims shape) {
    cf_tensor *zeros = cf_zeros(device, dtype, shape);
    ck_assert_ok(cf_eval(zeros));
    return zeros;
}
