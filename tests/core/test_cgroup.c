/* Limits as the kernel lays them out, in a folder that stands in for the root. */
#include "core/cgroup.h"
#include "core/integers.h"
#include "tests/support/suite.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define UNIFIED "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static const struct {
    int64_t cores, bytes;
    const char *files[7][2];
} layouts[] = {
    {INT64_MAX, INT64_MAX, {{NULL}}},
    {INT64_MAX,
     INT64_MAX,
     {{"proc/self/mountinfo", UNIFIED},
      {"proc/self/cgroup", "0::/\n"},
      {"sys/fs/cgroup/cpu.max", "max 100000\n"},
      {"sys/fs/cgroup/memory.max", "max\n"}}},
    {3,
     1 << 30,
     {{"proc/self/mountinfo", UNIFIED},
      {"proc/self/cgroup", "0::/pod/app\n"},
      {"sys/fs/cgroup/pod/app/cpu.max", "250000 100000\n"},
      {"sys/fs/cgroup/pod/app/memory.max", "8589934592\n"},
      {"sys/fs/cgroup/pod/memory.max", "1073741824\n"}}},
    {2,
     1 << 20,
     {{"proc/self/mountinfo", "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                              "32 25 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                              "33 25 0:29 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"},
      {"proc/self/cgroup", "5:cpuset:/other\n4:memory:/app\n3:cpu,cpuacct:/app\n"},
      {"sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "200000\n"},
      {"sys/fs/cgroup/cpu/app/cpu.cfs_period_us", "100000\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n"}}},
    /* A container sees its own group at the top of the mount, with the controllers in any order. */
    {4,
     INT64_MAX,
     {{"proc/self/mountinfo",
       "9 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
       "32 25 0:28 /docker/1f /sys/fs/cgroup/cpuacct,cpu ro - cgroup cgroup rw,cpuacct,cpu\n"},
      {"proc/self/cgroup", "5:cpuset,cpuacct:/\n3:cpuacct,cpu:/docker/1f/job\n"},
      {"sys/fs/cgroup/cpuacct,cpu/job/cpu.cfs_quota_us", "400000\n"},
      {"sys/fs/cgroup/cpuacct,cpu/job/cpu.cfs_period_us", "100000\n"}}},
    /* Both versions at once, anywhere. The mount of another group does not bind. */
    {1,
     4096,
     {{"proc/self/mountinfo", "30 24 0:26 / /my\\040groups rw - cgroup2 none rw\n"
                              "31 24 0:26 /a /other rw - cgroup2 none rw\n"
                              "33 25 0:29 / /cgroup/ram rw - cgroup  rw,memory\n"},
      {"proc/self/cgroup", "4:memory:/\n0::/a:b\n"},
      {"my groups/a:b/cpu.max", "50000 100000\n"},
      {"other/memory.max", "1\n"},
      {"cgroup/ram/memory.limit_in_bytes", "4096\n"}}},
};

static void write_file(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

START_TEST(the_least_limit_on_the_way_up_binds) {
    char root[] = "/tmp/castfuse-cgroup-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    for (int i = 0; layouts[_i].files[i][0]; i++)
        write_file(root, layouts[_i].files[i][0], layouts[_i].files[i][1]);
    cf_cgroup_mounts mounts;
    cf_cgroup_find_mounts(root, &mounts);
    int64_t cores = cf_cgroup_cores(&mounts), bytes = cf_cgroup_memory_bytes(&mounts);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    ck_assert_int_eq(cores, layouts[_i].cores);
    ck_assert_int_eq(bytes, layouts[_i].bytes);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests;
    Suite *suite = test_suite_of("cgroup", &tests);
    tcase_add_loop_test(tests, the_least_limit_on_the_way_up_binds, 0, CF_COUNT(layouts));
    return suite;
}
