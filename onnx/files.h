/* The files of one model: where they may lie, and what a session remembers of them. */
#ifndef CF_ONNX_FILES_H
#define CF_ONNX_FILES_H

#include "onnx/source.h"

#include <limits.h>

/* The real path of the file `location` that the model at `model_path` names. It must lie in that
 * path's folder or, if the model is itself a link, in the folder that the link leads to. */
cf_status cf_locate_beside(const char *model_path, const char *location, char file[PATH_MAX]);

typedef struct {
    cf_onnx_source **at; /* Each with a reference. The model's own comes first. */
    size_t count, room;
    bool any_mapped;
} cf_file_list;

cf_status cf_file_list_add(cf_file_list *list, cf_onnx_source *source);
void cf_file_list_free(cf_file_list *list);

/* cf_source_check for each. */
cf_status cf_check_files(cf_file_list list);

#endif
