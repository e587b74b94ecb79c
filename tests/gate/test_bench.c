/* The gate's public API. Subjects in "another process" report made-up times, so that no verdict
 * depends on the machine. */
#include "castfuse/castfuse.h"
#include "core/memory.h"
#include "gate/report.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static cf_bench_options brief(void) {
    cf_bench_options options = CF_BENCH_OPTIONS_INIT;
    options.seconds = 0;
    options.budget_seconds = 1e-9;
    return options;
}

static cf_bench *bench_with(cf_bench_options options) {
    cf_bench *bench;
    ck_assert_msg(cf_bench_new(&options, &bench) == CF_OK, "%s", cf_last_error());
    return bench;
}

/* Frees the bench. */
static json_t *first_row(cf_bench *bench, bool *passed) {
    char *text;
    ck_assert_int_eq(cf_bench_judge(bench, passed), CF_OK);
    ck_assert_int_eq(cf_bench_render(bench, "json", &text), CF_OK);
    json_t *report = json_loads(text, 0, NULL);
    json_t *row = json_incref(json_array_get(cf_tree_at(report, "rows"), 0));
    json_decref(report);
    cf_free(text);
    cf_bench_free(bench);
    return row;
}

/* The first `early_turns` alternate between the two early times. A first stretch has 8 turns. */
typedef struct {
    double early[2];
    int early_turns;
    double later, budget;
    const char *verdict;
    bool measured_twice;
    int turns;
} script;

typedef struct {
    const script *script;
    int turns;
    char text[512];
} actor;

static cf_status act(void *context, double seconds, const char **json) {
    (void)seconds;
    actor *a = context;
    int turn = a->turns++ - 1; /* The very first is not timed. */
    double time = !a->script                      ? 1
                  : turn < a->script->early_turns ? a->script->early[turn & 1]
                                                  : a->script->later;
    snprintf(a->text, sizeof a->text,
             "{\"format\": \"castfuse-bench\", \"version\": 1, \"cpu\": \"any\", \"settings\": "
             "{\"threads\": 1}, \"rows\": [{\"name\": \"a\", \"rounds\": {\"seconds\": [%g], "
             "\"compute\": [1], \"memory\": [1], \"waiting\": [0]}}]}",
             time);
    *json = a->text;
    return CF_OK;
}

static const script scripts[] = {
    {{1, 1}, 0, 1, 600, "ok", false, 8},
    {{1, 1}, 0, 1.25, 600, "regression", true, 16},
    {{1.5, 1.5}, 8, 1, 600, "ok", true, 16},
    {{0.8, 1.4}, 8, 1, 600, "ok", false, 32},
    {{0.8, 1.4}, 8, 1, 1e-9, "inconclusive", false, 8},
};

START_TEST(timing_goes_on_until_it_decides_and_confirms_a_regression) {
    const script *s = &scripts[_i];
    cf_bench_options options = brief();
    options.budget_seconds = s->budget;
    options.fail_if_inconclusive = true;
    cf_bench *bench = bench_with(options);
    actor actors[] = {{.script = s}, {.script = NULL}};
    cf_bench_subject subjects[] = {CF_BENCH_SUBJECT_INIT, CF_BENCH_SUBJECT_INIT};
    for (int i = 0; i < 2; i++) {
        subjects[i].name = i ? "before" : "now";
        subjects[i].take_turn = act;
        subjects[i].context = &actors[i];
    }
    ck_assert_int_eq(cf_bench_add_against(bench, &subjects[0], &subjects[1]), CF_OK);
    bool passed;
    json_t *row = first_row(bench, &passed);
    ck_assert_str_eq(cf_tree_text(row, "comparison.verdict"), s->verdict);
    ck_assert_int_eq(passed, strcmp(s->verdict, "ok") == 0);
    ck_assert_int_eq(cf_tree_at(row, "first_ratio") != NULL, s->measured_twice);
    ck_assert_int_eq(actors[0].turns - 1, s->turns);
    json_decref(row);
}
END_TEST

typedef struct {
    cf_device *device;
    cf_scope *scope;
    cf_tensor *input;
    cf_function *function;
    cf_bench_subject subject;
} fixture;

static void set_up(fixture *f, int depth) {
    ck_assert_int_eq(cf_device_new(&f->device), CF_OK);
    cf_device_set(f->device, CF_SETTING_THREADS, 1);
    f->scope = cf_scope_open();
    f->input = cf_from_data(f->device, CF_F32, CF_DIMS(2, 3), (float[]){1, 2, 3, 4, 5, 6});
    cf_tensor *x = cf_placeholder(f->device, CF_F32, CF_DIMS(2, 3)), *y = x;
    for (int i = 0; i < depth; i++)
        y = cf_tanh(y);
    ck_assert_int_eq(cf_function_new(&x, 1, &y, 1, &f->function), CF_OK);
    f->subject = (cf_bench_subject)CF_BENCH_SUBJECT_INIT;
    f->subject.name = "chain";
    f->subject.function = f->function;
    f->subject.inputs = &f->input;
}

static void tear_down(fixture *f) {
    cf_function_release(f->function);
    cf_scope_close(f->scope);
    cf_device_release(f->device);
}

static void save_chain(char *path, int depth) {
    close(mkstemp(path));
    fixture f;
    set_up(&f, depth);
    cf_bench_options options = brief();
    options.save_path = path;
    options.streams = 2;
    cf_bench *bench = bench_with(options);
    ck_assert_int_eq(cf_bench_add(bench, &f.subject), CF_OK);
    ck_assert_int_eq(cf_bench_save(bench, NULL), CF_OK);
    cf_bench_free(bench);
    tear_down(&f);
}

/* Every allocation fails in turn, until none is left to fail. No failure may let it pass. */
START_TEST(a_function_with_more_arithmetic_fails) {
    char path[] = P_tmpdir "/castfuse-baseline-XXXXXX";
    save_chain(path, 1);
    fixture f;
    set_up(&f, 2);
    cf_bench_options options = brief();
    options.baseline_path = path;
    options.plan_only = true;
    bool reached = true;
    for (int64_t nth = 1; reached; nth++) {
        cf_bench *bench;
        bool passed = false;
        char *text = NULL;
        cf_fail_allocation(nth);
        cf_status status = cf_bench_new(&options, &bench);
        if (status == CF_OK) status = cf_bench_add(bench, &f.subject);
        if (status == CF_OK) status = cf_bench_judge(bench, &passed);
        if (status == CF_OK) status = cf_bench_render(bench, NULL, &text);
        reached = cf_fail_allocation(0) == 0;
        ck_assert_msg(!passed, "with allocation %d failing", (int)nth);
        if (!reached) ck_assert(text && strstr(text, "arithmetic: 6 -> 12 (+6 operations)"));
        cf_free(text);
        cf_bench_free(bench);
    }
    tear_down(&f);
    unlink(path);
}
END_TEST

static bool always(void *context) { return !context; }

START_TEST(a_failure_leaves_the_report_as_it_was) {
    fixture f;
    set_up(&f, 1);
    cf_bench_options options = brief();
    options.cancelled = always;
    cf_bench *bench = bench_with(options);
    ck_assert_int_eq(cf_bench_add(bench, &f.subject), CF_ERR_CANCELLED);
    bool passed;
    ck_assert_int_eq(cf_bench_judge(bench, &passed), CF_ERR_ARGUMENT);
    cf_bench_free(bench);

    bench = bench_with(brief());
    cf_bench_subject bad[] = {f.subject, f.subject, f.subject, f.subject, f.subject};
    bad[0].size = 0;
    bad[1].name = NULL;
    bad[2].function = NULL;
    bad[3].inputs = NULL;
    bad[4].take_turn = act;
    for (size_t i = 0; i < CF_COUNT(bad); i++)
        ck_assert_int_eq(cf_bench_add(bench, &bad[i]), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_bench_add_against(bench, &f.subject, NULL), CF_ERR_ARGUMENT);
    ck_assert_int_eq(cf_bench_add_against(bench, &f.subject, &f.subject), CF_ERR_ARGUMENT);
    ck_assert_str_eq(cf_last_error(), "bench: two rows are named 'chain'");

    ck_assert_int_eq(cf_bench_add_beside(bench, &f.subject, &f.subject), CF_OK);
    char *text;
    ck_assert_int_eq(cf_bench_render(bench, "xml", &text), CF_ERR_ARGUMENT);
    json_t *row = first_row(bench, &passed);
    ck_assert(passed && cf_tree_number(row, "limit.ratio.value") > 0);
    ck_assert_str_eq(cf_tree_text(row, "inputs"), "[2,3]");
    json_decref(row);
    tear_down(&f);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("bench", &tests);
    tcase_add_loop_test(tests, timing_goes_on_until_it_decides_and_confirms_a_regression, 0,
                        CF_COUNT(scripts));
    tcase_add_test(tests, a_function_with_more_arithmetic_fails);
    tcase_add_test(tests, a_failure_leaves_the_report_as_it_was);
    return suite;
}
