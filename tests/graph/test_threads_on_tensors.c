/* Many callers on one tensor and one function, and a fork among them. */
#include "core/lock.h"
#include "tests/support/fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLERS = 6, LINKS = 60, N = 20011 };

static cf_tensor *chain[LINKS]; /* Each element of link i is i. */
static cf_function *doubling;
static atomic_int wrong;

static bool all_equal(cf_tensor *tensor, int32_t want) {
    const void *data;
    if (cf_data(tensor, &data) != CF_OK) return false;
    for (int i = 0; i < N; i++)
        if (((const int32_t *)data)[i] != want) return false;
    return true;
}

static void *call_links(void *seed) {
    for (int turn = 0; turn < LINKS; turn++) {
        int link = (turn * 7 + (int)(intptr_t)seed * 11) % LINKS;
        cf_scope *scope = cf_scope_open();
        cf_tensor *doubled;
        bool right = all_equal(cf_neg(cf_label(chain[link], "link")), -link) &&
                     cf_function_call(doubling, &chain[link], &doubled) == CF_OK &&
                     all_equal(doubled, 2 * link);
        cf_scope_close(scope);
        if (!right) atomic_fetch_add(&wrong, 1);
    }
    return NULL;
}

static void record(void) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, 2));
    chain[0] = cf_zeros(test_on, CF_I32, CF_DIMS(N));
    for (int i = 1; i < LINKS; i++)
        chain[i] = cf_add(chain[i - 1], cf_int(1));
    cf_tensor *x = cf_placeholder(test_on, CF_I32, CF_DIMS(N)), *y = cf_add(x, x);
    ck_assert_ok(cf_function_new(&x, 1, &y, 1, &doubling));
}

START_TEST(threads_evaluate_overlapping_graphs) {
    record();
    pthread_t callers[CALLERS];
    for (intptr_t i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, call_links, (void *)i), 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    ck_assert_int_eq(wrong, 0);
    cf_function_release(doubling);
}
END_TEST

START_TEST(a_child_runs_threads_after_its_parent_did) {
    record();
    ck_assert(all_equal(chain[LINKS / 2], LINKS / 2));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(all_equal(chain[LINKS - 1], LINKS - 1) ? 0 : 1);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(all_equal(chain[LINKS - 1], LINKS - 1));
    cf_function_release(doubling);
}
END_TEST

static atomic_bool stop;

/* Takes the locks of the graph, the caches and the pool over and over. */
static void *keep_busy(void *unused) {
    for (int32_t turn = 0; !stop; turn++) {
        cf_scope *scope = cf_scope_open();
        cf_eval(cf_full(test_on, CF_I32, CF_DIMS(2 * N + turn % 64), cf_int(turn)));
        cf_scope_close(scope);
        cf_trim_memory();
    }
    return unused;
}

START_TEST(a_child_inherits_no_held_lock) {
    ck_assert_ok(cf_device_set(test_on, CF_SETTING_THREADS, 1));
    pthread_t busy;
    ck_assert_int_eq(pthread_create(&busy, NULL, keep_busy, NULL), 0);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            for (int id = 0; id < CF_LOCK_COUNT; id++)
                cf_lock((cf_lock_id)id);
            _exit(0);
        }
        int status;
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert_int_eq(status, 0);
    }
    stop = true;
    pthread_join(busy, NULL);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_with_device("threads on tensors", &tests);
    tcase_add_test(tests, threads_evaluate_overlapping_graphs);
    tcase_add_test(tests, a_child_runs_threads_after_its_parent_did);
    tcase_add_test(tests, a_child_inherits_no_held_lock);
    return suite;
}
