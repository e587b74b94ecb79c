#include "exec/team.h"

#include "core/integers.h"
#include "exec/shared_team.h"

#include <omp.h>
#include <pthread.h>

/* In nanoseconds. */
enum {
    STALL = 300000,
    TRUSTED_CREDIT = 10000000,
    MOST_CREDIT = 20000000,
    LONGEST_SOLO = 400000000,
    GROWTH_PAUSE = 1000000000,
};

static _Thread_local struct {
    const cf_device *device;
    int allowed;
    bool sleeps;
    bool owns_team;
    int helpers; /* The threads that OpenMP keeps for this one. */
    int doublings;
    int64_t credit, alone_until;
} caller;

static atomic_bool own_team_is_taken;

/* One team grows at a time, or two would count on the same room. Growth is barred until this time,
 * which is INT64_MAX while it goes on. */
static atomic_int_least64_t no_growth_until;

void cf_team_allow(const cf_device *device, const cf_settings *settings) {
    caller.device = device;
    caller.allowed = settings->threads;
    caller.sleeps = !settings->spinning;
}

static bool start_growth(int64_t now) {
    int_least64_t until = atomic_load(&no_growth_until);
    return now >= until && atomic_compare_exchange_strong(&no_growth_until, &until, INT64_MAX);
}

static void end_growth(bool fell_short, int64_t now) {
    atomic_store(&no_growth_until, fell_short ? now + GROWTH_PAUSE : 0);
}

static void do_nothing(void *shared, int thread) { (void)shared, (void)thread; }

/* libgomp ends the threads that a region leaves out, and starts them again for the next that is
 * larger. So a team shrinks only when it must. */
static bool run_on_own_team(int wanted, int64_t now, cf_region_fn *work, void *shared) {
    int lacking = wanted - 1 - caller.helpers;
    if (lacking > 0 && start_growth(now)) {
        int found = cf_openmp_threads_to_be_had(lacking);
        caller.helpers += found;
        if (found) cf_openmp_region(caller.helpers + 1, do_nothing, shared);
        end_growth(found < lacking, now);
    }
    caller.helpers = (int)cf_min64(caller.helpers, cf_max64(wanted, caller.allowed) - 1);
    if (caller.helpers) cf_openmp_region(caller.helpers + 1, work, shared);
    return caller.helpers > 0;
}

/* A caller that is in a region of the program's own has its share of the cores already. */
static bool run_on_shared_team(int wanted, int64_t now, cf_region_fn *work, void *shared) {
    cf_shared_team *team = omp_in_parallel() ? NULL : cf_shared_team_borrow(caller.device);
    if (!team) return false;
    if (cf_shared_team_size(team) < wanted - 1 && start_growth(now)) {
        int lacking = (int)cf_max64(wanted, caller.allowed) - 1 - cf_shared_team_size(team);
        end_growth(cf_shared_team_grow(team, lacking) < lacking, now);
    }
    int threads = (int)cf_min64(wanted, cf_shared_team_size(team) + 1);
    bool spinning = !caller.sleeps && !cf_openmp_is_passive();
    if (threads > 1) cf_shared_team_run(team, threads, spinning, work, shared);
    cf_shared_team_return(team);
    return threads > 1;
}

/* The claim outlives its thread: where threads come and go, each would start a team anew. */
static bool claim_own_team(void) {
    if (!caller.owns_team && !atomic_load(&own_team_is_taken))
        caller.owns_team = !atomic_exchange(&own_team_is_taken, true);
    return caller.owns_team;
}

/* Nothing can tell libgomp's own team not to spin, once the process has started. */
bool cf_team_run(int wanted, int64_t now, cf_region_fn *work, void *shared) {
    if (now < caller.alone_until) return false;
    return !caller.sleeps && claim_own_team() ? run_on_own_team(wanted, now, work, shared)
                                              : run_on_shared_team(wanted, now, work, shared);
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
    caller.credit = cf_min64(caller.credit + saved, MOST_CREDIT);
    if (caller.credit >= TRUSTED_CREDIT) caller.doublings = 0;
    if (caller.credit >= 0) return;
    int64_t solo = -caller.credit * (LEAST_MULTIPLE << caller.doublings);
    caller.alone_until = now + cf_min64(solo, LONGEST_SOLO);
    caller.doublings += caller.doublings < MOST_DOUBLINGS;
    caller.credit = 0;
}

void cf_team_resume(void) {
    caller.alone_until = 0;
    caller.doublings = 0;
}

/* libgomp's threads do not survive fork, and the child would wait for them for ever. A hard pause
 * hangs under LLVM's runtime. */
static void retire_threads(void) {
    omp_pause_resource_all(omp_pause_soft);
    caller.helpers = 0;
}

static void start_anew_in_child(void) {
    atomic_store(&own_team_is_taken, caller.owns_team);
    atomic_store(&no_growth_until, 0);
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(retire_threads, NULL, start_anew_in_child);
}
