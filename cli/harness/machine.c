#include "cli/harness/machine.h"

#include <glob.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static double read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double machine_now(void) { return read_clock(CLOCK_MONOTONIC); }

/* The value of the first line "key: value" of a file in /proc; "" if there is none. */
static cli_text proc_field(const char *path, const char *key) {
    cli_text value = {""};
    FILE *file = fopen(path, "re");
    if (!file) return value;
    char line[512];
    while (!*value.text && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0) continue;
        const char *rest = line + strlen(key);
        rest += strspn(rest, " \t");
        if (*rest != ':') continue;
        rest += strspn(rest, ": \t");
        value = cli_print("%.*s", (int)strcspn(rest, "\n"), rest);
    }
    fclose(file);
    return value;
}

cli_text machine_cpu(void) {
    /* A virtual machine often gives one name to several generations, so the numbers count too. */
    static const char *const numbers[] = {"cpu family", "model", "CPU implementer", "CPU part"};
    cli_text cpu = proc_field("/proc/cpuinfo", "model name");
    struct utsname system;
    if (!*cpu.text && uname(&system) == 0) cpu = cli_print("%s", system.machine);
    int found = 0;
    for (size_t i = 0; i < CLI_COUNT(numbers); i++) {
        cli_text number = proc_field("/proc/cpuinfo", numbers[i]);
        if (*number.text) cli_append(&cpu, "%s%s", found++ ? "/" : " (model ", number.text);
    }
    if (found) cli_append(&cpu, ")");
    return cli_printable(cpu.text);
}

double machine_seconds_waited(void) {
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

machine_load machine_load_now(void) {
    machine_load load = {.at = machine_now(), .taken = -read_clock(CLOCK_PROCESS_CPUTIME_ID)};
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

double machine_cpus_lacking(machine_load start, int threads) {
    machine_load end = machine_load_now();
    /* The kernel counts in ticks, so a tick for each CPU may be rounding. */
    double taken = (end.taken - start.taken - end.cpus * tick_seconds()) / (end.at - start.at);
    return end.cpus ? fmax(0, taken - fmax(0, end.cpus - threads)) : 0;
}

void machine_settle(void) {
    /* Longer than a scheduler tick, which is when a running thread's time gets counted. */
    const struct timespec nap = {0, 5000000};
    for (int naps = 0; naps < 100; naps++) {
        double before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
        nanosleep(&nap, NULL);
        if (read_clock(CLOCK_PROCESS_CPUTIME_ID) - before < 0.5e-3) return;
    }
}

static double status_bytes(const char *key) {
    return strtod(proc_field("/proc/self/status", key).text, NULL) * 1024;
}

double machine_reset_peak_memory(void) {
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (file) {
        fputs("5", file);
        fclose(file);
    }
    return status_bytes("VmRSS");
}

double machine_peak_memory(void) { return status_bytes("VmHWM"); }
