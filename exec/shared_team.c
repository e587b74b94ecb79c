#include "exec/shared_team.h"

#include "core/clock.h"
#include "core/device.h"
#include "core/lock.h"
#include "core/memory.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

/* Bridges the gap between two kernels of a run, and between runs in a loop. */
enum { SPIN_NANOSECONDS = 1000000 };

/* Padded, so that no two members spin on one cache line. */
typedef struct {
    atomic_bool offered, asleep;
    sem_t alarm;
    char padding[CF_ALIGNMENT];
} member;

struct cf_shared_team {
    /* These are under CF_LOCK_TEAMS. */
    cf_shared_team *next;
    const void *key;
    bool borrowed;
    cpu_set_t cpus; /* Those of its first borrower, which members inherit. */

    /* These are the borrower's. */
    int size, newcomers;
    cf_region_fn *work;
    void *shared;
    atomic_bool spinning;

    sem_t done;
    member members[CF_MAX_THREADS];
};

static cf_shared_team *teams;

static cf_shared_team *new_team(const cpu_set_t *cpus) {
    cf_shared_team *team = cf_calloc(1, sizeof *team);
    if (!team) return NULL;
    sem_init(&team->done, 0, 0);
    for (int i = 0; i < CF_MAX_THREADS; i++)
        sem_init(&team->members[i].alarm, 0, 0);
    team->cpus = *cpus;
    team->next = teams;
    return teams = team;
}

/* A program may pin each session's callers to cores of their own, and its team must stay there. */
static cf_shared_team *team_for(const void *key) {
    for (cf_shared_team *team = teams; team; team = team->next)
        if (team->key == key) return team->borrowed ? NULL : team;
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) CPU_ZERO(&cpus);
    for (cf_shared_team *team = teams; team; team = team->next)
        if (!team->borrowed && CPU_EQUAL(&team->cpus, &cpus)) return team;
    return new_team(&cpus);
}

cf_shared_team *cf_shared_team_borrow(const void *key) {
    cf_lock(CF_LOCK_TEAMS);
    cf_shared_team *team = team_for(key);
    if (team) {
        team->key = key;
        team->borrowed = true;
    }
    cf_unlock(CF_LOCK_TEAMS);
    return team;
}

void cf_shared_team_return(cf_shared_team *team) {
    cf_lock(CF_LOCK_TEAMS);
    team->borrowed = false;
    cf_unlock(CF_LOCK_TEAMS);
}

int cf_shared_team_size(const cf_shared_team *team) { return team->size; }

static void await(sem_t *event, bool spinning) {
    if (spinning)
        for (int64_t end = cf_nanoseconds() + SPIN_NANOSECONDS; cf_nanoseconds() < end;)
            if (sem_trywait(event) == 0) return;
    while (sem_wait(event) != 0)
        continue; /* A signal came. */
}

static void offer(member *to) {
    atomic_store(&to->offered, true);
    if (atomic_exchange(&to->asleep, false)) sem_post(&to->alarm);
}

/* The member takes an offer to accept it, and the borrower to withdraw it. Only one succeeds. */
static bool take_offer(member *of) {
    return atomic_load(&of->offered) && atomic_exchange(&of->offered, false);
}

/* A member that wakes too late for one offer spins for the next, or it would miss every one of a
 * row of short kernels. */
static void await_offer(const cf_shared_team *team, member *self) {
    for (;;) {
        int64_t end = cf_nanoseconds() + (atomic_load(&team->spinning) ? SPIN_NANOSECONDS : 0);
        do {
            if (take_offer(self)) return;
        } while (cf_nanoseconds() < end);
        atomic_store(&self->asleep, true);
        if (!atomic_load(&self->offered) || !atomic_exchange(&self->asleep, false))
            await(&self->alarm, false);
    }
}

static void serve(cf_shared_team *team, int index) {
    for (;;) {
        await_offer(team, &team->members[index]);
        team->work(team->shared, index + 1);
        sem_post(&team->done);
    }
}

typedef struct {
    cf_shared_team *team;
    int first; /* The index of the first new member. */
} intake;

/* The thread that opened the region takes no work: under OMP_PROC_BIND it has the first place, as
 * the borrower has. */
static void take_place(void *shared, int thread) {
    const intake *in = shared;
    if (thread > 0) serve(in->team, in->first + thread - 1);
    in->team->newcomers = omp_get_num_threads() - 1;
    sem_post(&in->team->done);
    while (omp_get_num_threads() > 1)
        pause();
}

static void *host_members(void *shared) {
    cf_shared_team *team = shared;
    intake in = {team, team->size};
    cf_openmp_region(1 + cf_openmp_threads_to_be_had(team->newcomers), take_place, &in);
    return NULL;
}

int cf_shared_team_grow(cf_shared_team *team, int count) {
    pthread_t host;
    team->newcomers = count;
    if (pthread_create(&host, NULL, host_members, team) != 0) return 0;
    await(&team->done, false);
    if (team->newcomers)
        pthread_detach(host);
    else
        pthread_join(host, NULL);
    team->size += team->newcomers;
    return team->newcomers;
}

void cf_shared_team_run(cf_shared_team *team, int threads, bool spinning, cf_region_fn *work,
                        void *shared) {
    team->work = work;
    team->shared = shared;
    atomic_store_explicit(&team->spinning, spinning, memory_order_relaxed);
    for (int i = 0; i < threads - 1; i++)
        offer(&team->members[i]);
    work(shared, 0);
    int accepted = 0;
    for (int i = 0; i < threads - 1; i++)
        accepted += !take_offer(&team->members[i]);
    while (accepted--)
        await(&team->done, spinning);
}

/* Their threads do not survive fork. */
static void forget_teams(void) { teams = NULL; }

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(NULL, NULL, forget_teams);
}
