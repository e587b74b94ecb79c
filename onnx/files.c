#include "onnx/files.h"

#include "core/error.h"
#include "core/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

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
            return cf_file_failure("open the external data", location);
        if (lies_with_model(file, model_path)) return CF_OK;
    }
    return cf_fail(CF_ERR_FORMAT, "the external data %s lies outside the model's folder", location);
}

cf_status cf_file_list_add(cf_file_list *list, cf_onnx_source *source) {
    CF_TRY(cf_reserve(&list->at, &list->room, list->count + 1, sizeof *list->at));
    list->at[list->count++] = cf_source_retain(source);
    list->any_mapped |= source->kind == CF_SOURCE_MAPPED;
    return CF_OK;
}

void cf_file_list_free(cf_file_list *list) {
    while (list->count)
        cf_source_release(list->at[--list->count]);
    cf_free(list->at);
}

cf_status cf_check_files(cf_file_list list) {
    for (size_t i = 0; list.any_mapped && i < list.count; i++)
        CF_TRY(cf_source_check(list.at[i]));
    return CF_OK;
}
