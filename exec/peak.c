#include "exec/peak.h"

#include "core/clock.h"
#include "core/integers.h"
#include "core/memory.h"
#include "exec/team.h"
#include "exec/threads.h"

#include <math.h>
#include <string.h>

/* The memory is more than a last-level cache holds, and each thread's part fits its second. */
enum { MEMORY_BYTES = 256 << 20, CACHED_BYTES = 128 << 10, CACHED_PASSES = 64, PAGE = 4096 };
enum { ROUNDS = 6, SHORT_TRIES = 3 };

typedef struct {
    const cf_peak_loops *loops;
    unsigned features;
    cf_peak kind;
    char *memory;
    size_t share; /* Of the memory, for each task. */
    double done;  /* By each task. */
    int64_t starts[CF_MAX_THREADS], ends[CF_MAX_THREADS];
} trial;

static void touch(void *shared, int thread, int64_t task) {
    (void)thread;
    const trial *self = shared;
    memset(self->memory + (size_t)task * self->share, 1, self->share);
}

static void work(void *shared, int thread, int64_t task) {
    (void)thread;
    trial *self = shared;
    const size_t bytes = self->kind == CF_PEAK_CACHE ? CACHED_BYTES : self->share;
    const int passes = self->kind == CF_PEAK_CACHE ? CACHED_PASSES : self->kind == CF_PEAK_MEMORY;
    self->starts[task] = cf_nanoseconds();
    for (int pass = 0; pass < passes; pass++)
        self->loops->read(self->memory + (size_t)task * self->share, bytes);
    double done =
        passes ? (double)bytes * passes : self->loops->multiply(self->kind, self->features);
    self->ends[task] = cf_nanoseconds();
    if (task == 0) self->done = done;
}

/* By the tasks' own clocks, since a thread that shares its core with another process may keep the
 * region open long after they are done. */
static double try_once(trial *self, int threads) {
    cf_team_resume();
    cf_parallel(threads, threads, work, self);
    int64_t start = INT64_MAX, end = 0;
    for (int task = 0; task < threads; task++) {
        start = cf_min64(start, self->starts[task]);
        end = cf_max64(end, self->ends[task]);
    }
    return self->done * threads * 1e9 / (double)cf_max64(end - start, 1);
}

/* The kinds take turns, so that a busy moment spoils one try of each and not all tries of one. */
cf_status cf_measure_peaks(const cf_device *device, const cf_settings *settings,
                           double per_second[CF_PEAK_COUNT]) {
    _Static_assert(MEMORY_BYTES / CF_MAX_THREADS >= CACHED_BYTES, "a share holds the cached part");
    const int threads = settings->threads;
    trial self = {.loops = CF_ISA_PICK(settings->isa, cf_peak_loops),
                  .features = settings->cpu_features,
                  .memory = cf_malloc_aligned(MEMORY_BYTES),
                  .share = (size_t)(MEMORY_BYTES / PAGE / threads) * PAGE};
    if (!self.memory) return CF_ERR_MEMORY;
    cf_team_allow(device, settings);
    cf_parallel(threads, threads, touch, &self);
    memset(per_second, 0, CF_PEAK_COUNT * sizeof *per_second);
    for (int turn = 0; turn < ROUNDS * CF_PEAK_COUNT; turn++) {
        self.kind = turn % CF_PEAK_COUNT;
        for (int i = 0; i < (self.kind == CF_PEAK_MEMORY ? 1 : SHORT_TRIES); i++)
            per_second[self.kind] = fmax(per_second[self.kind], try_once(&self, threads));
    }
    cf_team_resume();
    cf_free(self.memory);
    return CF_OK;
}
