#include "cli/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool cli_read_all(int file, cli_blob *blob) {
    struct stat status;
    /* Two spare bytes: the NUL, and room for the read that finds the end. */
    size_t capacity = fstat(file, &status) == 0 && status.st_size > 0 ? status.st_size + 2 : 4096;
    blob->bytes = cli_need(malloc(capacity));
    for (;;) {
        if (blob->size + 1 == capacity) blob->bytes = cli_need(realloc(blob->bytes, capacity *= 2));
        ssize_t got = read(file, blob->bytes + blob->size, capacity - blob->size - 1);
        if (got < 0 && errno != EINTR) return false;
        if (got == 0) break;
        if (got > 0) blob->size += got;
    }
    blob->bytes[blob->size] = '\0';
    return true;
}

bool cli_read_file(const char *path, cli_blob *blob) {
    *blob = (cli_blob){0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = file >= 0 && cli_read_all(file, blob);
    if (!ok) {
        cli_fail("cannot read %s: %s", path, strerror(errno));
        free(blob->bytes);
        *blob = (cli_blob){0};
    }
    if (file >= 0) close(file);
    return ok;
}

bool cli_is_plausible(cli_blob file) {
    static const struct {
        const char *start, *what;
    } strangers[] = {
        {"PK\x03\x04", "a zip archive, such as a .npz or a PyTorch file"},
        {"version https://git-lfs", "a Git LFS pointer; `git lfs pull` fetches the real file"},
        {"<!DOCTYPE", "an HTML page"},
        {"<html", "an HTML page"},
        {"\x1f\x8b", "compressed with gzip"},
    };
    for (size_t i = 0; i < CLI_COUNT(strangers); i++)
        if (strncasecmp(file.bytes, strangers[i].start, strlen(strangers[i].start)) == 0)
            return cli_fail("it is %s", strangers[i].what);
    return true;
}

static bool write_all(int file, const cli_blob *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].size;) {
            ssize_t put = write(file, parts[i].bytes + done, parts[i].size - done);
            if (put >= 0)
                done += put;
            else if (errno == EAGAIN) /* A parent may hand down a pipe that does not block. */
                poll(&(struct pollfd){file, POLLOUT, 0}, 1, -1);
            else if (errno != EINTR)
                return false;
        }
    }
    return true;
}

/* Closes the file. A failure that came before keeps its errno. */
static bool close_after(int file, bool ok) {
    int cause = errno;
    if (close(file) != 0 && ok) return false;
    errno = cause;
    return ok;
}

static bool write_in_place(const char *path, const cli_blob *parts, size_t count) {
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return file >= 0 && close_after(file, write_all(file, parts, count));
}

static bool write_and_rename(const char *path, mode_t mode, const cli_blob *parts, size_t count) {
    /* A short name of its own, since the file's may already be as long as a name can be. */
    const char *slash = strrchr(path, '/');
    char *temporary = cli_format("%.*s.castfuse-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    int file = mkostemp(temporary, O_CLOEXEC);
    bool ok = file >= 0;
    if (ok) {
        (void)fchmod(file, mode); /* Some file systems have no modes. */
        ok = close_after(file, write_all(file, parts, count) && fsync(file) == 0) &&
             rename(temporary, path) == 0;
        int cause = errno;
        if (!ok) unlink(temporary);
        errno = cause;
    }
    free(temporary);
    return ok;
}

static bool same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* As /dev/stdout is, when the shell has sent standard output to a file. */
static bool is_our_output(const struct stat *file) {
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && same_inode(&output, file);
}

static bool replace(const char *path, const cli_blob *parts, size_t count) {
    struct stat old;
    if (stat(path, &old) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        return write_and_rename(path, 0666 & ~mask, parts, count);
    }
    if (!S_ISREG(old.st_mode) || is_our_output(&old)) return write_in_place(path, parts, count);
    /* A symbolic link stays one, and a read-only file stays as it is. */
    char *target = access(path, W_OK) == 0 ? realpath(path, NULL) : NULL;
    bool ok = target && write_and_rename(target, old.st_mode & 0777, parts, count);
    free(target);
    return ok;
}

bool cli_is_standard_output(const char *path) { return !path || strcmp(path, "-") == 0; }

bool cli_write_parts(const char *path, const cli_blob *parts, size_t count) {
    if (cli_is_standard_output(path))
        return (fflush(stdout) == 0 && write_all(STDOUT_FILENO, parts, count)) ||
               cli_fail("cannot write to standard output: %s", strerror(errno));
    return replace(path, parts, count) || cli_fail("cannot write %s: %s", path, strerror(errno));
}

bool cli_write_file(const char *path, const void *bytes, size_t size) {
    return cli_write_parts(path, &(cli_blob){(char *)bytes, size}, 1);
}

bool cli_is_terminal(int file) {
    const char *kind = getenv("TERM");
    return isatty(file) && !(kind && strcmp(kind, "dumb") == 0);
}

bool cli_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool cli_exists(const char *path) { return lstat(path, &(struct stat){0}) == 0; }

bool cli_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && same_inode(&first, &second);
}

bool cli_make_folder(const char *path) {
    char *prefix = cli_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(prefix + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ok = cli_is_folder(prefix) || mkdir(prefix, 0777) == 0 ||
             cli_fail("cannot make the folder %s: %s", prefix, strerror(errno));
        *slash = '/';
    }
    free(prefix);
    return ok;
}
