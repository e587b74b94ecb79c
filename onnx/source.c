#include "onnx/source.h"

#include "core/error.h"
#include "core/memory.h"
#include "core/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A file up to this size is read, which is quicker than mapping it and lets it change afterwards.
 */
enum { LARGEST_READ = 1 << 20 };

static cf_status system_failure(const char *action, const char *path) {
    char text[128];
    int code = errno;
    return cf_fail(code == ENOMEM ? CF_ERR_MEMORY : CF_ERR_IO, "cannot %s %s: %s", action, path,
                   strerror_r(code, text, sizeof text));
}

static void let_go(const cf_onnx_source *source) {
    if (source->path) munmap((void *)source->bytes.at, source->bytes.size);
    cf_free(source->path);
    if (source->release) source->release(source->context);
}

static cf_status share(const cf_onnx_source *content, cf_onnx_source **source) {
    *source = cf_malloc(sizeof **source);
    if (!*source) {
        let_go(content);
        return CF_ERR_MEMORY;
    }
    memcpy(*source, content, sizeof **source);
    atomic_init(&(*source)->refs, 1);
    return CF_OK;
}

cf_status cf_source_borrow(cf_bytes bytes, cf_release_fn release, void *context,
                           cf_onnx_source **source) {
    return share(&(cf_onnx_source){.bytes = bytes, .release = release, .context = context}, source);
}

static cf_status read_file(int file, const char *path, size_t size, cf_onnx_source **source) {
    uint8_t *bytes = cf_malloc_aligned(size + 1);
    if (!bytes) return CF_ERR_MEMORY;
    size_t filled = 0;
    while (filled < size) {
        ssize_t got = read(file, bytes + filled, size - filled);
        if (got == 0) break;
        if (got > 0) filled += (size_t)got;
        if (got < 0 && errno != EINTR) {
            cf_status status = system_failure("read", path);
            cf_free(bytes);
            return status;
        }
    }
    return cf_source_borrow((cf_bytes){bytes, filled}, cf_free, bytes, source);
}

static cf_status map_file(int file, const char *path, const struct stat *facts,
                          cf_onnx_source **source) {
    char real[PATH_MAX];
    if (realpath(path, real)) path = real; /* A file in memory has none. */
    size_t size = (size_t)facts->st_size, path_bytes = strlen(path) + 1;
    char *kept = cf_malloc(path_bytes);
    if (!kept) return CF_ERR_MEMORY;
    memcpy(kept, path, path_bytes);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes != MAP_FAILED)
        return share(&(cf_onnx_source){.bytes = {bytes, size}, .path = kept, .opened = *facts},
                     source);
    cf_status status = system_failure("map", path);
    cf_free(kept);
    return status;
}

static cf_status take_content(int file, const char *path, cf_onnx_source **source) {
    struct stat facts;
    if (fstat(file, &facts) != 0) return system_failure("read", path);
    if (!S_ISREG(facts.st_mode))
        return cf_fail(CF_ERR_IO, "cannot read %s: it is %s", path,
                       S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    size_t size = (size_t)facts.st_size;
    return size <= LARGEST_READ ? read_file(file, path, size, source)
                                : map_file(file, path, &facts, source);
}

cf_status cf_source_open(const char *path, cf_onnx_source **source) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0) return system_failure("open", path);
    cf_status status = take_content(file, path, source);
    close(file);
    return status;
}

/* The length of a path's folder, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

static bool climbs_out(const char *location) {
    int depth = 0;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            depth--;
        else if (length != 1 || part[0] != '.')
            depth++;
        if (depth < 0) return true;
        part += length;
    }
    return false;
}

static bool resolve_beside(const char *model_path, const char *name, char resolved[PATH_MAX]) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s%s", folder_length(model_path), model_path, name) <
        PATH_MAX)
        return realpath(path, resolved) != NULL;
    errno = ENAMETOOLONG;
    return false;
}

static bool lies_with_model(const char *file, const char *model_path) {
    char home[PATH_MAX];
    if (resolve_beside(model_path, ".", home)) {
        size_t length = home[1] ? strlen(home) : 0; /* The root ends in a slash already. */
        if (strncmp(file, home, length) == 0 && file[length] == '/') return true;
    }
    /* A hub's cache keeps a model and its data as links into one folder of blobs. */
    return realpath(model_path, home) && strncmp(file, home, (size_t)folder_length(home)) == 0;
}

cf_status cf_locate_beside(const char *model_path, const char *location, char file[PATH_MAX]) {
    if (location[0] != '/' && !climbs_out(location)) {
        if (!resolve_beside(model_path, location, file))
            return system_failure("open the external data", location);
        if (lies_with_model(file, model_path)) return CF_OK;
    }
    return cf_fail(CF_ERR_FORMAT, "the external data %s lies outside the model's folder", location);
}

cf_onnx_source *cf_source_retain(cf_onnx_source *source) {
    cf_refs_add(&source->refs);
    return source;
}

void cf_source_release(void *source) {
    cf_onnx_source *shared = source;
    if (!shared || !cf_refs_drop(&shared->refs)) return;
    let_go(shared);
    cf_free(shared);
}

cf_status cf_file_list_add(cf_file_list **list, cf_onnx_source *source) {
    cf_file_list *entry = cf_malloc(sizeof *entry);
    if (!entry) return CF_ERR_MEMORY;
    *entry = (cf_file_list){*list, cf_source_retain(source)};
    *list = entry;
    return CF_OK;
}

void cf_file_list_drop(cf_file_list **list, bool all) {
    while (*list) {
        cf_file_list *entry = *list;
        if (entry->source->path && !all) {
            list = &entry->next;
            continue;
        }
        *list = entry->next;
        cf_source_release(entry->source);
        cf_free(entry);
    }
}

/* It goes by the path, because a model may have more files than a process has descriptors. If that
 * leads nowhere or to another file, the mapping keeps the old one as it was. */
static bool was_written_to(const cf_onnx_source *source) {
    const struct stat *then = &source->opened;
    struct stat now;
    if (stat(source->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return false;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

cf_status cf_check_files(const cf_file_list *list) {
    for (; list; list = list->next)
        if (was_written_to(list->source))
            return cf_fail(CF_ERR_IO,
                           "%.400s has changed since the session mapped it: open the model again. "
                           "To replace a file that is in use, write a new one and rename it",
                           list->source->path);
    return CF_OK;
}
