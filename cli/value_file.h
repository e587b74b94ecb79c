/* A model's inputs and outputs as files: .npy, or .pb as in ONNX's backend tests. */
#ifndef CF_CLI_VALUE_FILE_H
#define CF_CLI_VALUE_FILE_H

#include "castfuse/session.h"

/* The content decides the format, not the name. `port` says whether a .pb holds a tensor, a
 * sequence or an optional; one that is absent reads as NULL. It needs an open scope. */
bool cli_read_value(cf_device *device, const cf_port *port, const char *path, cf_tensor **value);

bool cli_write_value(const cf_port *port, cf_tensor *value, bool as_npy, const char *path);

#endif
