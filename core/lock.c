#include "core/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[CF_LOCK_COUNT];

void cf_lock(cf_lock_id id) { pthread_mutex_lock(&locks[id]); }
void cf_unlock(cf_lock_id id) { pthread_mutex_unlock(&locks[id]); }

static void lock_all(void) {
    for (int id = 0; id < CF_LOCK_COUNT; id++)
        cf_lock((cf_lock_id)id);
}

static void unlock_all(void) {
    for (int id = 0; id < CF_LOCK_COUNT; id++)
        cf_unlock((cf_lock_id)id);
}

__attribute__((constructor(101))) static void prepare_locks(void) {
    for (int id = 0; id < CF_LOCK_COUNT; id++)
        pthread_mutex_init(&locks[id], NULL);
    pthread_atfork(lock_all, unlock_all, unlock_all);
}
