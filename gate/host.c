#include "gate/host.h"

#include <glob.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double cf_host_now(void) { return read_clock(CLOCK_MONOTONIC); }

/* The value of the first line "key: value" of a file in /proc; "" if there is none. */
static cf_line proc_field(const char *path, const char *key) {
    cf_line value = {""};
    FILE *file = fopen(path, "re");
    if (!file) return value;
    char line[512];
    while (!*value.text && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        const char *rest = line + strlen(key);
        rest += strspn(rest, " \t");
        if (*rest != ':') continue;
        rest += strspn(rest, ": \t");
        value = cf_line_of("%.*s", (int)strcspn(rest, "\n"), rest);
    }
    fclose(file);
    return value;
}

cf_line cf_host_cpu(void) {
    /* A virtual machine often gives one name to several generations, so the numbers count too. */
    static const char *const numbers[] = {"cpu family", "model", "CPU implementer", "CPU part"};
    cf_line cpu = proc_field("/proc/cpuinfo", "model name");
    struct utsname system;
    if (!*cpu.text && uname(&system) == 0) cpu = cf_line_of("%s", system.machine);
    int found = 0;
    for (size_t i = 0; i < CF_COUNT(numbers); i++) {
        cf_line number = proc_field("/proc/cpuinfo", numbers[i]);
        if (*number.text) cf_line_add(&cpu, "%s%s", found++ ? "/" : " (model ", number.text);
    }
    if (found) cf_line_add(&cpu, ")");
    return cf_line_plain(cpu.text);
}

double cf_host_seconds_waited(void) {
    glob_t threads;
    if (glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &threads) != 0) return 0;
    double total = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        if (!file) continue;
        double nanoseconds;
        if (fscanf(file, "%*f %lf", &nanoseconds) == 1) total += nanoseconds * 1e-9;
        fclose(file);
    }
    globfree(&threads);
    return total;
}

static double tick_seconds(void) { return 1.0 / (double)sysconf(_SC_CLK_TCK); }

cf_host_load cf_host_load_now(void) {
    cf_host_load load = {.at = cf_host_now(), .taken = -read_clock(CLOCK_PROCESS_CPUTIME_ID)};
    cpu_set_t ours;
    FILE *file = sched_getaffinity(0, sizeof ours, &ours) == 0 ? fopen("/proc/stat", "re") : NULL;
    if (!file) return load;
    char line[512];
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        unsigned cpu;
        double user, nice, system, stolen;
        if (line[3] == ' ' ||
            sscanf(line, "cpu%u %lf %lf %lf %*f %*f %*f %*f %lf", &cpu, &user, &nice, &system,
                   &stolen) != 5 ||
            !CPU_ISSET(cpu, &ours))
            continue;
        load.taken += (user + nice + system + stolen) * tick_seconds();
        load.cpus++;
    }
    fclose(file);
    return load;
}

double cf_host_cpus_lacking(cf_host_load start, int threads) {
    cf_host_load end = cf_host_load_now();
    /* The kernel counts in ticks, so a tick for each CPU may be rounding. */
    double taken = (end.taken - start.taken - end.cpus * tick_seconds()) / (end.at - start.at);
    return end.cpus ? fmax(0, taken - fmax(0, end.cpus - threads)) : 0;
}

void cf_host_settle(void) {
    /* Longer than a scheduler tick, which is when a running thread's time gets counted. */
    const struct timespec nap = {0, 5000000};
    for (int naps = 0; naps < 100; naps++) {
        double before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        nanosleep(&nap, NULL);
        if (read_clock(CLOCK_PROCESS_CPUTIME_ID) - before < 0.5e-3) return;
    }
}
