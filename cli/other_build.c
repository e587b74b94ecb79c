#include "cli/other_build.h"

#include "cli/decoding.h"
#include "cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    char **at;
    size_t count;
} words;

static void add(words *list, char *word) {
    list->at = cli_need(reallocarray(list->at, list->count + 1, sizeof *list->at));
    list->at[list->count++] = word;
}

static char *choice_of(const char *name, const char *choices, int64_t index) {
    int length;
    const char *word = cli_choice(choices, index, &length);
    return cli_format("--%s=%.*s", name, length, word);
}

static void add_feeds(words *list, const cli_feed_flags *feeds) {
    for (size_t i = 0; i < feeds->files.count; i++)
        add(list, cli_format("--input=%s", feeds->files.at[i]));
    for (size_t i = 0; i < feeds->shapes.count; i++)
        add(list, cli_format("--shape=%s", feeds->shapes.at[i]));
    if (feeds->data_set) add(list, cli_format("--data=%s", feeds->data_set));
    if (feeds->seed >= 0) add(list, cli_format("--seed=%" PRId64, feeds->seed));
    if (feeds->activations >= 0)
        add(list, choice_of("activations", CLI_ACTIVATIONS, feeds->activations));
}

static void add_settings(words *list, const cli_device_flags *given) {
    for (const cli_option *option = cli_device_group(&(cli_device_flags){0}).options; option->name;
         option++) {
        int64_t value = given->values[option->offset / sizeof value];
        if (value == CLI_UNSET) continue;
        add(list, option->parse == cli_as_choice
                      ? choice_of(option->name, option->value, value)
                      : cli_format("--%s=%" PRId64, option->name, value));
    }
}

static words command_for(const cli_build *build, double seconds) {
    words list = {0};
    add(&list, cli_format("%s", build->program));
    add(&list, cli_format("bench"));
    add(&list, cli_format("--format=json"));
    add(&list, build->plan_only ? cli_format("--plan-only") : cli_format("--time=%g", seconds));
    add_feeds(&list, build->feeds);
    add_settings(&list, &build->device);
    add(&list, cli_format("--"));
    add(&list, cli_format("%s", build->model));
    add(&list, NULL);
    return list;
}

static bool start(char *const *command, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int cause = posix_spawnp(child, *command, &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !cause || cli_fail("cannot start %s: %s", *command, strerror(cause));
}

static bool ends_well(const char *program, pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) return cli_fail("cannot wait for %s: %s", program, strerror(errno));
    if (WIFSIGNALED(status)) return cli_fail("%s ended by signal %d", program, WTERMSIG(status));
    return !WEXITSTATUS(status) ||
           cli_fail("%s bench exited with %d", program, WEXITSTATUS(status));
}

static bool output_of(char *const *command, cli_blob *output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return cli_fail("cannot make a pipe: %s", strerror(errno));
    pid_t child;
    bool started = start(command, ends[1], &child);
    close(ends[1]);
    bool read = started && (cli_read_all(ends[0], output) ||
                            cli_fail("cannot read from %s: %s", *command, strerror(errno)));
    close(ends[0]);
    return started && ends_well(*command, child) && read;
}

cf_status cli_build_take_turn(void *context, double seconds, const char **json) {
    cli_build *build = context;
    words command = command_for(build, seconds);
    cli_blob output = {0};
    build->failed = !output_of(command.at, &output);
    free(build->report);
    *json = build->report = output.bytes;
    for (size_t i = 0; i < command.count; i++)
        free(command.at[i]);
    free(command.at);
    return build->failed ? CF_ERR_IO : CF_OK;
}
