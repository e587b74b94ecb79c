/* The SVG format: what Graphviz's dot makes of the DOT. Its three streams are files in memory,
 * since a pipe could fill up, or raise SIGPIPE in the host. */
#include "core/cancel.h"
#include "core/error.h"
#include "core/memory.h"
#include "dump/report.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { STREAM_COUNT = 3, MOST_SECONDS = 60, NAPS_A_SECOND = 200 };

static cf_status cannot_run(int error) {
    if (error == ENOENT)
        return cf_fail(CF_ERR_UNSUPPORTED,
                       "dump: svg needs Graphviz's `dot` on the PATH (on Debian: apt-get install "
                       "graphviz); the html and dot formats do not");
    return cf_fail(CF_ERR_IO, "dump: cannot run Graphviz's `dot`: %s", strerror(error));
}

static cf_status fill(int file, const cf_writer *text) {
    for (size_t done = 0; done < text->size;) {
        ssize_t size = pwrite(file, text->text + done, text->size - done, (off_t)done);
        if (size < 0) return cannot_run(errno);
        done += (size_t)size;
    }
    return CF_OK;
}

static void read_back(int file, cf_writer *out) {
    char block[4096];
    ssize_t size;
    for (off_t done = 0; (size = pread(file, block, sizeof block, done)) > 0; done += size)
        cf_write_bytes(out, block, (size_t)size);
}

/* A few hundred nodes with long edges can keep dot busy for many minutes. `outcome` is left alone
 * if the host reaps its children itself. */
static cf_status await_dot(pid_t child, int *outcome) {
    cf_status status = CF_OK;
    for (int naps = 0; waitpid(child, outcome, WNOHANG) == 0; naps++) {
        if (status == CF_OK && naps >= MOST_SECONDS * NAPS_A_SECOND)
            status = cf_fail(CF_ERR_LIMIT,
                             "dump: Graphviz's `dot` passed the limit of %d seconds; choose a "
                             "node, or the html format",
                             MOST_SECONDS);
        if (status == CF_OK) status = cf_check_cancelled();
        if (status != CF_OK) kill(child, SIGKILL);
        nanosleep(&(struct timespec){0, 1000000000 / NAPS_A_SECOND}, NULL);
    }
    return status;
}

static cf_status run_dot(const int *streams, int *outcome) {
    char *arguments[] = {"dot", "-Tsvg", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return cannot_run(error);
    for (int i = 0; i < STREAM_COUNT && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!error) error = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? cannot_run(error) : await_dot(child, outcome);
}

static cf_status convert(const cf_writer *dot, const int *streams, cf_writer *out) {
    int outcome = 0;
    CF_TRY(fill(streams[STDIN_FILENO], dot));
    CF_TRY(run_dot(streams, &outcome));
    read_back(streams[STDOUT_FILENO], out);
    if (out->failed || (outcome == 0 && out->size && strstr(out->text, "</svg>"))) return CF_OK;
    char complaint[200] = "";
    if (pread(streams[STDERR_FILENO], complaint, sizeof complaint - 1, 0) <= 0)
        strcpy(complaint, "it drew nothing");
    return cf_fail(CF_ERR_IO, "dump: Graphviz's `dot` failed: %.*s", (int)strcspn(complaint, "\n"),
                   complaint);
}

cf_status cf_render_svg(const json_t *report, const cf_dump_options *options, cf_writer *out) {
    cf_writer dot = {0};
    int streams[STREAM_COUNT], opened = 0;
    cf_status status = cf_render_dot(report, options, &dot);
    out->failed |= dot.failed;
    while (status == CF_OK && opened < STREAM_COUNT) {
        streams[opened] = memfd_create("castfuse-dot", MFD_CLOEXEC);
        if (streams[opened] < 0)
            status = cannot_run(errno);
        else
            opened++;
    }
    if (status == CF_OK && !dot.failed) status = convert(&dot, streams, out);
    while (opened > 0)
        close(streams[--opened]);
    cf_free(dot.text);
    return status;
}
