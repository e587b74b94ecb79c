/* Turning a TensorProto into a tensor. */
#ifndef CF_ONNX_TENSOR_PROTO_H
#define CF_ONNX_TENSOR_PROTO_H

#include "onnx/files.h"
#include "onnx/names.h"

typedef struct {
    cf_parser *parser;
    cf_device *device;
    cf_onnx_source *source;        /* What the protos lie in, to be borrowed from; NULL to copy. */
    const char *path;              /* The model's, for external data; or NULL. */
    cf_file_list *files;           /* Where it adds each file of external data. */
    cf_names by_location, by_path; /* The cf_onnx_source of each of those. */
} cf_tensor_reader;

/* The results carry no error, and belong to the open scope. A sparse tensor becomes a dense one. */
cf_tensor *cf_read_tensor(cf_tensor_reader *reader, cf_bytes proto);
cf_tensor *cf_read_sparse_tensor(cf_tensor_reader *reader, cf_bytes proto);

/* Fails unless `given` has the dtype and the shape of the TensorProto. */
void cf_expect_layout(cf_parser *parser, cf_bytes proto, const cf_tensor *given);

#endif
