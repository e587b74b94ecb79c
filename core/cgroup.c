#include "core/cgroup.h"

#include "core/integers.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIGURE_BYTES = 64, LINE_BYTES = 512 };

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return NULL;
    return fopen(path, "re");
}

static bool read_line(const char *folder, const char *name, char line[FIGURE_BYTES]) {
    FILE *file = open_in(folder, name);
    if (!file) return false;
    bool found = fgets(line, FIGURE_BYTES, file) != NULL;
    fclose(file);
    return found;
}

/* The cores that one group's quota pays for. */
static int64_t cores_of(const char *folder) {
    char first[FIGURE_BYTES], second[FIGURE_BYTES], *rest = second;
    bool unified = read_line(folder, "cpu.max", first);
    if (!unified && !(read_line(folder, "cpu.cfs_quota_us", first) &&
                      read_line(folder, "cpu.cfs_period_us", second)))
        return INT64_MAX;
    int64_t quota = strtoll(first, unified ? &rest : NULL, 10), period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? cf_ceil_div(quota, period) : INT64_MAX;
}

static int64_t memory_of(const char *folder) {
    char line[FIGURE_BYTES];
    bool found =
        read_line(folder, "memory.max", line) || read_line(folder, "memory.limit_in_bytes", line);
    int64_t bytes = found ? strtoll(line, NULL, 10) : 0; /* "max" reads as 0. */
    return bytes > 0 ? bytes : INT64_MAX;
}

/* A line of the first version is "3:cpu,cpuacct:/path". */
static bool has_controller(const char *line, const char *controller) {
    const char *found = strstr(line, controller);
    if (!found || found > strchr(line, '/')) return false;
    char next = found[strlen(controller)];
    return next == ',' || next == ':';
}

static int64_t least_limit(const char *root, const char *controller,
                           int64_t (*limit_of)(const char *folder)) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file) return INT64_MAX;
    int64_t least = INT64_MAX;
    for (char line[LINE_BYTES], folder[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        bool unified = strncmp(line, "0::", 3) == 0;
        char *path = strchr(line, '/');
        if (!path || !(unified || has_controller(line, controller))) continue;
        for (char *end = strchr(path, 0); end; end = strrchr(path, '/')) {
            *end = 0;
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     unified ? "" : controller, path);
            least = cf_min64(least, limit_of(folder));
        }
    }
    fclose(file);
    return least;
}

int64_t cf_cgroup_cores(const char *root) { return least_limit(root, "cpu", cores_of); }
int64_t cf_cgroup_memory_bytes(const char *root) { return least_limit(root, "memory", memory_of); }
