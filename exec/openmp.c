#include "exec/openmp.h"

#include "core/device.h"
#include "core/integers.h"

#include <ctype.h>
#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* LLVM's runtime can stand in for libgomp when the program is loaded, and only it has these. */
__attribute__((weak)) int kmp_get_blocktime(void);
__attribute__((weak)) void kmp_set_blocktime(int milliseconds);
__attribute__((weak)) size_t kmp_get_stacksize_s(void);

static struct {
    size_t stack_bytes; /* 0 for the system's default. */
    bool passive, wait_is_chosen;
} environment;

/* A size as OpenMP spells it, such as "512" (KiB) or "16 M". 0 if it is none. */
static size_t size_in(const char *variable) {
    static const char units[] = "BKMG";
    const char *text = getenv(variable);
    if (!text) return 0;
    char *rest;
    size_t count = strtoul(text, &rest, 10), bytes;
    rest += strspn(rest, " \t");
    const char *unit = strchr(units, *rest ? toupper((unsigned char)*rest++) : 'K');
    if (!unit || rest[strspn(rest, " \t")]) return 0;
    return __builtin_mul_overflow(count, (size_t)1 << 10 * (unit - units), &bytes) ? 0 : bytes;
}

/* libgomp reads these when it is loaded, and cannot be asked what it found. */
__attribute__((constructor)) static void read_environment(void) {
    static const char *const sizes[] = {"OMP_STACKSIZE", "GOMP_STACKSIZE", "OMP_STACKSIZE_ALL"};
    for (size_t i = 0; i < CF_COUNT(sizes) && !environment.stack_bytes; i++)
        environment.stack_bytes = size_in(sizes[i]);
    const char *policy = getenv("OMP_WAIT_POLICY");
    environment.passive = policy && strcasecmp(policy, "passive") == 0;
    environment.wait_is_chosen = policy || getenv("KMP_BLOCKTIME");
}

bool cf_openmp_is_passive(void) { return environment.passive; }

static void *pass_gate(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* glibc keeps the stacks of ended threads mapped, and hands them to new ones that they are large
 * enough for. So a trial's stacks hold the room for the runtime's, which LLVM's makes a little
 * larger for each thread. 0 for the system's default. */
static size_t runtime_stack_bytes(void) {
    enum { MOST_STAGGER = 256 << 10 };
    return kmp_get_stacksize_s ? kmp_get_stacksize_s() + MOST_STAGGER : environment.stack_bytes;
}

/* We try, with stacks like the runtime's and with one thread to spare: one that has been joined may
 * still count for a moment. */
int cf_openmp_threads_to_be_had(int wanted) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return 0;
    size_t stack_bytes = runtime_stack_bytes();
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t probes[CF_MAX_THREADS];
    int started = 0;
    pthread_mutex_lock(&gate);
    while (started < cf_min64(wanted + 1, CF_MAX_THREADS) &&
           pthread_create(&probes[started], &attributes, pass_gate, &gate) == 0)
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++)
        pthread_join(probes[i], NULL);
    pthread_attr_destroy(&attributes);
    return started ? started - 1 : 0;
}

/* ThreadSanitizer cannot see the order that libgomp gives to a region's start and end. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
static void hand_over(void *region) { __tsan_release(region); }
static void take_over(void *region) { __tsan_acquire(region); }
#else
static void hand_over(void *region) { (void)region; }
static void take_over(void *region) { (void)region; }
#endif

/* Another library may have changed OpenMP's default count, so we always give ours. */
__attribute__((no_sanitize("thread"))) static void open_region(int threads, cf_region_fn *work,
                                                               void *shared) {
    hand_over(shared);
#pragma omp parallel num_threads(threads)
    {
        take_over(shared);
        work(shared, omp_get_thread_num());
        hand_over(shared);
    }
    take_over(shared);
}

/* LLVM's threads spin for 200 ms after a region, and libgomp's for a few. The time belongs to the
 * calling thread, whose other regions are not ours, so it is put back. */
void cf_openmp_region(int threads, cf_region_fn *work, void *shared) {
    enum { SPIN_MILLISECONDS = 5 };
    int usual = kmp_get_blocktime && !environment.wait_is_chosen ? kmp_get_blocktime() : 0;
    if (usual > SPIN_MILLISECONDS) kmp_set_blocktime(SPIN_MILLISECONDS);
    open_region(threads, work, shared);
    if (usual > SPIN_MILLISECONDS) kmp_set_blocktime(usual);
}
