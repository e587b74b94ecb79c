/* Turning a TensorProto into a tensor. */
#ifndef CF_ONNX_TENSOR_PROTO_H
#define CF_ONNX_TENSOR_PROTO_H

#include "onnx/names.h"
#include "onnx/source.h"

typedef struct {
    cf_parser *parser;
    cf_device *device;
    cf_source *source; /* What the protos lie in, to be borrowed from; NULL to copy. */
    const char *path;  /* The model's, for external data; or NULL. */
    cf_names files;    /* The cf_source of each location so far. */
    struct cf_open_file *open_files;
} cf_tensor_reader;

/* The results carry no error, and belong to the open scope. A sparse tensor becomes a dense one. */
cf_tensor *cf_read_tensor(cf_tensor_reader *reader, cf_bytes proto);
cf_tensor *cf_read_sparse_tensor(cf_tensor_reader *reader, cf_bytes proto);

void cf_tensor_reader_close(cf_tensor_reader *reader);

#endif
