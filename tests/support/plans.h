/* How tensors would be evaluated, for tests of what the planner decides. */
#ifndef CF_TESTS_SUPPORT_PLANS_H
#define CF_TESTS_SUPPORT_PLANS_H

#include "fusion/plan.h"
#include "tests/support/suite.h"

typedef struct {
    int kernels, casts[CF_CAST_STANDALONE + 1]; /* By cf_cast_fate. */
    int64_t workspace;
    uint64_t reasons; /* A bit for each cf_reason that was given, for a node or a boundary. */
    uint64_t kinds;   /* A bit for each cf_step_kind. */
} test_plan_facts;

test_plan_facts test_facts_of(const cf_function *function);
test_plan_facts test_plan(cf_tensor *const *outputs, size_t count);

#define PLAN(...)                                                                                  \
    test_plan((cf_tensor *[]){__VA_ARGS__}, sizeof((cf_tensor *[]){__VA_ARGS__}) / sizeof(void *))

#define ck_assert_reason(facts, why) ck_assert_msg((facts).reasons >> (why)&1, "no " #why)

/* An evaluated tensor of zeros. */
cf_tensor *test_zeros(cf_device *device, cf_dtype dtype, cf_dims shape);

#endif
