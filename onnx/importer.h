/* What an op's importer is written against. An importer records one ONNX node through the public
 * API. It runs once for each new set of input shapes, inside a scope that owns whatever it records
 * and labels it with the node's name.
 *
 * To add an op, write its function and its row in a file of onnx/ops/:
 *
 *     static cf_tensor *import_elu(cf_import *node) {
 *         return cf_elu(cf_input(node, 0), cf_attr_float(node, "alpha", 1));
 *     }
 *
 *     const cf_importer cf_activation_importers[] = {
 *         {"Elu", 1, {1, 1}, 1, "alpha:f", import_elu, 0},
 *         {0},
 *     };
 *
 * A new file also needs one line in onnx/ops/tables.def, here TABLE(activation).
 *
 * Errors stick. After the first failure, every call here returns something harmless (a default, an
 * empty list, false or NULL), and the importer's result is ignored. So an importer checks only
 * before it would index a list or follow a pointer. An error that a result carries is found too.
 * The session puts the node's name and op in front of each message. */
#ifndef CF_ONNX_IMPORTER_H
#define CF_ONNX_IMPORTER_H

#include "castfuse/castfuse.h"

/* One node, while it is being recorded. */
typedef struct cf_import cf_import;

enum { CF_MANY = 1 << 30, CF_ONNX_LATEST_OPSET = 29 };

/* One form of an op. It holds from the opset `since` until the op's next row, or else for every
 * later one. A node that does not fit its row is refused when
 * the model is loaded. */
typedef struct cf_importer {
    /* "Relu" in the default domain, and "com.microsoft.Gelu" in another. */
    const char *name;
    int since;
    /* The first `least` inputs are sure to be present. */
    struct {
        int least, most;
    } inputs;
    int most_outputs;
    /* Every attribute that the importer honours, such as "axis:i mode:s kernel_shape:I!". The types
     * are i, f, s, t (tensor), g (graph), p (type), x (sparse tensor), d (an integer that must be a
     * data type) and the lists I, F and S. A `!` marks one that is required. One with a value, such
     * as "ndim:i=1" or "kind:s=int", is taken at that default alone, and the importer never sees
     * it. Opset 1's consumed_inputs, a mere hint, is always allowed. */
    const char *attributes;
    /* Returns output 0, or NULL if it has set that through cf_set_output or has failed. */
    cf_tensor *(*import)(cf_import *node);
    /* Whatever lets several rows share a function; see cf_variant. */
    int variant;
} cf_importer;

#define TABLE(name) extern const cf_importer cf_##name##_importers[];
#include "onnx/ops/tables.def"
#undef TABLE

/* The node */

/* The version of the node's domain that the model imports. */
int cf_opset(const cf_import *node);
int cf_variant(const cf_import *node);
cf_device *cf_import_device(const cf_import *node);

/* Fails the node, and returns NULL for the importer to return. Use CF_ERR_UNSUPPORTED for what is
 * valid but not implemented, and name the attribute and its value. */
cf_tensor *cf_refuse(cf_import *node, cf_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool cf_import_failed(const cf_import *node);

/* Zeroed memory that lasts until the recording ends, or NULL. */
void *cf_scratch(cf_import *node, size_t count, size_t size);

/* A seed that differs at every run. Asking for one makes the session record anew each time. */
uint64_t cf_fresh_seed(cf_import *node);

/* Inputs. An absent one is past the end or has an empty name. None is a sequence. */

int cf_input_count(const cf_import *node);
bool cf_has_input(const cf_import *node, int index);

/* Borrowed; NULL if it is absent. */
cf_tensor *cf_input(cf_import *node, int index);

/* These two are cheaper than asking cf_input. An absent input has no axes, and is f32. */
cf_dims cf_input_shape(const cf_import *node, int index);
cf_dtype cf_input_dtype(const cf_import *node, int index);

/* Fails the node unless the input's rank is from `least` to `most`. */
bool cf_expect_rank(cf_import *node, int index, int least, int most);

/* Turns an axis in [-rank, rank) into one in [0, rank). Any other fails the node, and gives 0. */
int cf_axis_in(cf_import *node, int64_t axis, int rank);

/* Values on the host, for what decides a shape. They cost nothing for an initializer or for shape
 * arithmetic. For a value that depends on the model's inputs they fail while the session records on
 * placeholders, and from then on it records at every run: so keep an operand a tensor if you can.
 * What they point at lasts until the recording ends. */

typedef struct {
    int count;
    const double *at;
} cf_reals;

/* Every element of an integer or bool input, whatever its rank. Empty if it is absent. */
cf_dims cf_input_ints(cf_import *node, int index);
/* The same for any numeric input. */
cf_reals cf_input_reals(cf_import *node, int index);
/* An input of exactly one element, or `otherwise` if it is absent. */
int64_t cf_input_int(cf_import *node, int index, int64_t otherwise);
double cf_input_real(cf_import *node, int index, double otherwise);
/* Whether the four above can read the input at no such cost. */
bool cf_input_is_known(const cf_import *node, int index);

/* Evaluates any tensor, and points at its elements, which may be unaligned. NULL on failure. */
const void *cf_host_data(cf_import *node, cf_tensor *tensor);

/* Attributes. Their types have been checked against the row. */

bool cf_has_attr(const cf_import *node, const char *name);
int64_t cf_attr_int(const cf_import *node, const char *name, int64_t otherwise);
double cf_attr_float(const cf_import *node, const char *name, double otherwise);
const char *cf_attr_string(const cf_import *node, const char *name, const char *otherwise);
/* A list that is absent is empty. */
cf_dims cf_attr_ints(const cf_import *node, const char *name);
cf_reals cf_attr_floats(const cf_import *node, const char *name);
/* Entry `index` of a list of strings; NULL past the end. */
const char *cf_attr_string_at(const cf_import *node, const char *name, int index);
/* Borrowed; NULL if it is absent. */
cf_tensor *cf_attr_tensor(cf_import *node, const char *name);

/* What a graph of one input makes of x, whose shape and dtype it must keep; x if it is absent. */
cf_tensor *cf_apply_graph(cf_import *node, const char *name, cf_tensor *x);
/* An integer that must be 0 or 1. */
bool cf_attr_flag(cf_import *node, const char *name, bool otherwise);
/* The position of a string among `choices`, such as "constant reflect edge", of which the first is
 * the default. Any other string is refused by name. */
int cf_attr_choice(cf_import *node, const char *name, const char *choices);
/* An integer that is a TensorProto.DataType. 0, which is UNDEFINED, counts as absent. */
cf_dtype cf_attr_dtype(cf_import *node, const char *name, cf_dtype otherwise);

/* Outputs. Leaving one unset is an error if the model uses it. */

/* How many the node lists, empty names included. */
int cf_output_count(const cf_import *node);
/* Whether it has a name, which for a few ops changes what they compute. */
bool cf_has_output(const cf_import *node, int index);
/* Whether anything reads this output. */
bool cf_wants_output(const cf_import *node, int index);
/* Whether the caller has donated that input to this output. Recording the output by
 * cf_update_cache then updates it in place. */
bool cf_output_takes_over(const cf_import *node, int output, int input);
/* Borrows `tensor`. An index past the node's outputs is ignored. */
void cf_set_output(cf_import *node, int index, cf_tensor *tensor);

#endif
