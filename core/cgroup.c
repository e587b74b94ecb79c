#include "core/cgroup.h"

#include "core/integers.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIGURE_BYTES = 64 };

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

static bool lists(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0) return true;
    }
    return false;
}

/* The kernel writes a space in a path as \040. */
static void unescape(char *path) {
    for (char *at = path; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* "33 25 0:29 /docker/1f /sys/fs/cgroup/cpuacct,cpu rw shared:9 - cgroup cgroup rw,cpuacct,cpu" */
static bool parse_mount(const char *line, cf_cgroup_mount *mount) {
    const char *type = strstr(line, " - cgroup");
    if (!type || sscanf(line, "%*s %*s %*s %1023s %1023s", mount->group, mount->folder) != 2)
        return false;
    unescape(mount->group);
    unescape(mount->folder);
    *mount->controllers = 0;
    if (strncmp(type, " - cgroup2 ", strlen(" - cgroup2 ")) == 0) return true;
    return sscanf(strrchr(line, ' '), "%127s", mount->controllers) == 1 &&
           (lists(mount->controllers, "cpu") || lists(mount->controllers, "memory"));
}

void cf_cgroup_find_mounts(const char *root, cf_cgroup_mounts *mounts) {
    mounts->root = root;
    mounts->count = 0;
    FILE *file = open_in(root, "proc/self/mountinfo");
    if (!file) return;
    char *line = NULL;
    for (size_t room = 0; mounts->count < CF_CGROUP_MOST_MOUNTS && getline(&line, &room, file) > 0;)
        mounts->count += parse_mount(line, &mounts->at[mounts->count]);
    free(line);
    fclose(file);
}

typedef int64_t limit_fn(const char *folder);

/* Of `group` and of its ancestors, as far as the mount shows them. */
static int64_t least_in_mount(const char *root, const cf_cgroup_mount *mount, const char *group,
                              limit_fn *limit_of) {
    size_t top = strcmp(mount->group, "/") == 0 ? 0 : strlen(mount->group);
    if (strncmp(group, mount->group, top) != 0 || (group[top] && group[top] != '/'))
        return INT64_MAX;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount->folder, group + top) >= PATH_MAX)
        return INT64_MAX;
    char *below = folder + strlen(root) + strlen(mount->folder);
    int64_t least = INT64_MAX;
    for (char *end = strchr(below, 0); end; end = strrchr(below, '/')) {
        *end = 0;
        least = cf_min64(least, limit_of(folder));
    }
    return least;
}

/* A line is "3:cpu,cpuacct:/path" in the first version, and "0::/path" in the second. */
static int64_t least_limit(const cf_cgroup_mounts *mounts, const char *controller,
                           limit_fn *limit_of) {
    FILE *file = open_in(mounts->root, "proc/self/cgroup");
    if (!file) return INT64_MAX;
    int64_t least = INT64_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || (*controllers && !lists(controllers, controller))) continue;
        for (const cf_cgroup_mount *mount = mounts->at; mount < mounts->at + mounts->count; mount++)
            if (*controllers ? lists(mount->controllers, controller) : !*mount->controllers)
                least = cf_min64(least, least_in_mount(mounts->root, mount, group, limit_of));
    }
    fclose(file);
    return least;
}

int64_t cf_cgroup_cores(const cf_cgroup_mounts *mounts) {
    return least_limit(mounts, "cpu", cores_of);
}

int64_t cf_cgroup_memory_bytes(const cf_cgroup_mounts *mounts) {
    return least_limit(mounts, "memory", memory_of);
}
