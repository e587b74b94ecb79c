#include "exec/team.h"

#include "core/device.h"
#include "core/integers.h"

#include <omp.h>
#include <pthread.h>

/* In nanoseconds. */
enum {
    STALL = 300000,
    TRUSTED_CREDIT = 10000000,
    MOST_CREDIT = 20000000,
    LONGEST_SOLO = 400000000,
    HIRING_PAUSE = 1000000000,
};

static _Thread_local struct {
    int helpers; /* The threads that OpenMP keeps for this one. */
    int allowed;
    int doublings;
    int64_t credit, alone_until, no_hiring_until;
} team;

void cf_team_allow(int most) { team.allowed = most; }

static void *pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* OpenMP ends the process if it cannot start a thread, as at a container's limit of processes or
 * under `ulimit -v`. So we try first, and with one to spare: a thread that has been joined may
 * still count for a moment. */
static int count_threads_to_be_had(int wanted) {
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t probes[CF_MAX_THREADS];
    int started = 0;
    pthread_mutex_lock(&gate);
    while (started < cf_min64(wanted + 1, CF_MAX_THREADS) &&
           pthread_create(&probes[started], NULL, pass_gate, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++)
        pthread_join(probes[i], NULL);
    return started ? started - 1 : 0;
}

/* libgomp ends the threads that a region leaves out, and starts them again for the next that is
 * larger. So a team shrinks only when it must. */
int cf_team_size(int wanted, int64_t now) {
    if (now < team.alone_until) return 1;
    int lacking = wanted - 1 - team.helpers;
    if (lacking > 0 && now >= team.no_hiring_until) {
        int found = count_threads_to_be_had(lacking);
        if (found < lacking) team.no_hiring_until = now + HIRING_PAUSE;
        team.helpers += found;
    }
    team.helpers = (int)cf_min64(team.helpers, cf_max64(wanted, team.allowed) - 1);
    return team.helpers + 1;
}

/* A region cannot end before its last thread does, and one that shares its core with another
 * process may be kept away for milliseconds. So each calling thread keeps an account of what its
 * team has saved it. When stalls overdraw that, it works alone for a multiple of the time that it
 * lost. The multiple doubles until the team has earned trust again, because each new attempt costs
 * more than the account sees: OpenMP's idle threads go on spinning, perhaps on the caller's core.
 */
void cf_team_settle(int64_t saved, int64_t now) {
    enum { LEAST_MULTIPLE = 4, MOST_DOUBLINGS = 6 };
    if (saved < 0 && saved > -STALL) return; /* No more than waking a thread costs. */
    team.credit = cf_min64(team.credit + saved, MOST_CREDIT);
    if (team.credit >= TRUSTED_CREDIT) team.doublings = 0;
    if (team.credit >= 0) return;
    int64_t solo = -team.credit * (LEAST_MULTIPLE << team.doublings);
    team.alone_until = now + cf_min64(solo, LONGEST_SOLO);
    team.doublings += team.doublings < MOST_DOUBLINGS;
    team.credit = 0;
}

/* libgomp's threads do not survive fork, and the child would wait for them for ever. A hard pause
 * hangs under LLVM's runtime. */
static void retire_threads(void) {
    omp_pause_resource_all(omp_pause_soft);
    team.helpers = 0;
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(retire_threads, NULL, NULL);
}
