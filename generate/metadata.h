/* A file's metadata as C values. Each needs an open scope. */
#ifndef GENERATE_METADATA_H
#define GENERATE_METADATA_H

#include "castfuse/weights.h"

/* The key is `prefix`.`name`. If the file lacks it, these two leave the value as it is. */
bool metadata_number(const cf_weights *file, const char *prefix, const char *name, double *value);
/* The text lasts as long as the file is open. */
bool metadata_text(const cf_weights *file, const char *prefix, const char *name, const char **text);

/* A list of that dtype, which lasts as long as the file is open. */
bool metadata_list(const cf_weights *file, const char *key, cf_dtype dtype, const void **items,
                   size_t *count);

#endif
