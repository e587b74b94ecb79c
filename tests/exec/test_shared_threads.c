/* Many callers, and the teams that they get. */
#include "exec/team.h"
#include "tests/support/suite.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, CALLERS = 12, REGIONS = 50 };

static const cf_device devices[2];

typedef struct {
    atomic_int *arrived;
    int expected;
    int visits[THREADS]; /* Not atomic: a region's start and end must order them. */
} meeting;

/* Ends only once so many threads are in it together. */
static void meet(void *shared, int thread) {
    meeting *m = shared;
    m->visits[thread]++;
    atomic_fetch_add(m->arrived, 1);
    while (atomic_load(m->arrived) < m->expected)
        sched_yield();
}

static void allow(const cf_device *device, bool spinning) {
    cf_team_allow(device, &(cf_settings){.threads = THREADS, .spinning = spinning});
}

static bool all_come(atomic_int *arrived, int expected) {
    meeting m = {arrived, expected, {0}};
    /* A team that finds another growing does without, this once. */
    while (!cf_team_run(THREADS, 0, meet, &m))
        sched_yield();
    return m.visits[0] == 1 && m.visits[1] == 1 && m.visits[2] == 1;
}

static bool has_a_whole_team(bool spinning) {
    allow(devices, spinning);
    atomic_int arrived = 0;
    return all_come(&arrived, THREADS);
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static pthread_barrier_t gate;
static atomic_int wrong;

static void *call_and_stay(void *spinning) {
    pthread_barrier_wait(&gate);
    for (int i = 0; i < REGIONS; i++)
        wrong += !has_a_whole_team(*(const bool *)spinning);
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    return NULL;
}

START_TEST(every_caller_gets_a_turn_and_threads_stay_bounded) {
    bool spinning = _i;
    pthread_t callers[CALLERS];
    pthread_barrier_init(&gate, NULL, CALLERS + 1);
    for (int i = 0; i < CALLERS; i++)
        ck_assert_int_eq(pthread_create(&callers[i], NULL, call_and_stay, &spinning), 0);
    int before = count_threads();
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    ck_assert_int_le(count_threads() - before, 2 * THREADS);
    ck_assert(has_a_whole_team(spinning)); /* While all the others are alive, and idle. */
    pthread_barrier_wait(&gate);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    ck_assert_int_eq(wrong, 0);
}
END_TEST

static void *meet_the_other_device(void *device) {
    static atomic_int arrived;
    allow(device, false);
    wrong += !all_come(&arrived, 2 * THREADS);
    return NULL;
}

START_TEST(two_devices_have_a_team_each_at_once) {
    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, meet_the_other_device, (void *)devices), 0);
    meet_the_other_device((void *)(devices + 1));
    pthread_join(other, NULL);
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(an_idle_team_passes_to_the_next_device) {
    ck_assert(has_a_whole_team(false));
    int before = count_threads();
    allow(devices + 1, false);
    atomic_int arrived = 0;
    ck_assert(all_come(&arrived, THREADS));
    ck_assert_int_le(count_threads(), before);
}
END_TEST

static void count_visit(void *shared, int thread) { ((int *)shared)[thread]++; }

START_TEST(no_member_comes_after_its_region_has_ended) {
    allow(devices, false);
    for (int region = 0; region < 2000; region++) {
        int visits[THREADS] = {0};
        ck_assert(cf_team_run(THREADS, 0, count_visit, visits));
        ck_assert(visits[0] == 1 && visits[1] <= 1 && visits[2] <= 1);
    }
}
END_TEST

#ifndef __SANITIZE_THREAD__ /* It cannot start threads in the child of a process that has some. */
START_TEST(a_child_starts_a_shared_team_of_its_own) {
    ck_assert(has_a_whole_team(false));
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(has_a_whole_team(false) && has_a_whole_team(true) ? 0 : 1);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(has_a_whole_team(false));
}
END_TEST
#endif

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("shared threads", &tests);
    tcase_add_loop_test(tests, every_caller_gets_a_turn_and_threads_stay_bounded, 0, 2);
    tcase_add_test(tests, two_devices_have_a_team_each_at_once);
    tcase_add_test(tests, an_idle_team_passes_to_the_next_device);
    tcase_add_test(tests, no_member_comes_after_its_region_has_ended);
#ifndef __SANITIZE_THREAD__
    tcase_add_test(tests, a_child_starts_a_shared_team_of_its_own);
#endif
    return suite;
}
