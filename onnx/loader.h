/* What the parts of the loader share. Every failure escapes through the parser. */
#ifndef CF_ONNX_LOADER_H
#define CF_ONNX_LOADER_H

#include "core/error.h"
#include "onnx/model.h"
#include "onnx/tensor_proto.h"

/* The opsets that the model, or one of its functions, imports. */
typedef struct cf_opsets {
    const struct cf_opsets *fallback;
    cf_names versions; /* An int for each domain. */
    cf_names rows;     /* The cf_importer of each op that has been met. */
} cf_opsets;

typedef struct {
    cf_bytes proto;
    cf_opsets opsets;
    bool loading; /* So meeting it again is recursion. */
} cf_onnx_function;

typedef struct {
    cf_parser parser;
    cf_tensor_reader tensors;
    cf_model *model;
    const cf_open_options *options;
    cf_names replacements; /* The tensor of each initializer in the options. */
    int64_t ir_version;
    cf_names functions;
    int depth;
    size_t called_nodes, called_bytes;
    cf_names lacks; /* What is in `lacking` already. */
    int unlisted;   /* How many more did not fit. */
    char lacking[CF_ERROR_BYTES - 512];
} cf_loader;

/* A name of a value. */
typedef struct {
    int slot;
    int producer; /* The node of its own graph that computes it, or -1. */
    cf_bytes name;
} cf_definition;

/* A graph or a function's body, while it is loaded. */
typedef struct cf_name_scope {
    struct cf_name_scope *outer; /* NULL for the model's graph, and for a function's body. */
    cf_names definitions;
    struct cf_capture {
        struct cf_capture *next;
        int slot;
    } * captures; /* What it reads from outer scopes. */
    int capture_count;
    cf_opsets *opsets;
    /* Inside a function, the AttributeProto (a cf_bytes) that each reference stands for. */
    const cf_names *arguments;
} cf_name_scope;

/* load_graph.c */

cf_onnx_graph *cf_load_graph(cf_loader *loader, cf_name_scope *scope, cf_bytes proto);
/* The body of a function, whose inputs the scope defines already. */
cf_onnx_graph *cf_load_body(cf_loader *loader, cf_name_scope *scope, cf_bytes proto);
/* Gives `name` the slot of another scope's value. */
void cf_alias_name(cf_loader *loader, cf_name_scope *scope, cf_bytes name, int slot);
/* The slot of a name, which must be empty or defined. */
int cf_resolve_name(cf_loader *loader, cf_name_scope *scope, cf_bytes name);
/* A value that lasts as long as the model. */
cf_onnx_value *cf_load_constant(cf_loader *loader, cf_bytes proto, bool sparse, const char *label);

/* load_node.c */

/* Fills in everything but the outputs, which are defined before any node is loaded. */
void cf_load_node(cf_loader *loader, cf_name_scope *scope, cf_bytes proto, cf_onnx_node *node);
/* Counts a function's body, or an attribute that one refers to, which is about to be loaded. */
void cf_count_expansion(cf_loader *loader, cf_bytes proto);

/* load_attribute.c */

/* The AttributeProto that holds the value: `proto`, or what it refers to, which may be nothing. */
cf_bytes cf_follow_reference(cf_loader *loader, const cf_name_scope *scope, cf_bytes proto);
void cf_load_attributes(cf_loader *loader, cf_name_scope *scope, cf_bytes proto,
                        cf_onnx_node *node);

/* opsets.c */

void cf_load_opsets(cf_loader *loader, cf_bytes proto, uint32_t field, cf_opsets *opsets);
/* "Relu", "com.microsoft.Gelu", or with an overload "local.f:2". It lasts while the model loads. */
cf_bytes cf_qualified_name(cf_loader *loader, cf_bytes domain, cf_bytes op, cf_bytes overload);
/* Sets the node's opset, and gives the row for its op. If there is none, it is noted as lacking. */
const cf_importer *cf_find_importer(cf_loader *loader, cf_opsets *opsets, cf_bytes domain,
                                    cf_bytes name, cf_onnx_node *node);
/* Fails a node that does not fit its row: as malformed, or in a newer opset as unsupported. */
void cf_refuse_misfit(cf_loader *loader, const cf_onnx_node *node, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Notes something that is not implemented. Loading goes on, to list them all at once. */
void cf_note_lack(cf_loader *loader, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* overrides.c */

/* Takes in the options, and checks them against the main graph. */
void cf_load_overrides(cf_loader *loader, cf_bytes graph);
/* The extent that the options give a Dimension of the model's own ports, or -1. */
int64_t cf_fixed_extent_of(cf_loader *loader, cf_bytes dim);
/* What the options put in the place of an initializer of the main graph, or NULL. */
cf_tensor *cf_replacement_of(cf_loader *loader, cf_bytes tensor);

/* save.c */

/* Writes the model that has just been loaded to the options' save_path. */
void cf_save_model(cf_loader *loader);

/* port.c */

/* Reads a ValueInfoProto. Only the model's own ports are `public`, and must be of a usable type. */
void cf_load_port(cf_loader *loader, cf_bytes proto, bool public, cf_port *port);

/* order.c */

/* Puts the nodes in an order of dependency, and finds the last reads. `definitions` has an entry
 * for each slot of the graph. */
void cf_order_graph(cf_loader *loader, cf_onnx_graph *graph, const cf_definition *definitions);

/* ops/control.c: the row of a call to one of the model's functions. */
extern const cf_importer cf_call_importer;

static inline void cf_now_reading(cf_loader *loader, const char *kind, cf_bytes name) {
    loader->parser.kind = kind;
    loader->parser.name = name;
}

#endif
