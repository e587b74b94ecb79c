/* RNN, GRU and LSTM, a direction at a time. */
#include "onnx/ops/gates.h"
#include "onnx/ops/operands.h"

#include <math.h>

enum { QUANTIZED = 8 }; /* Added to a cf_cell, in a variant. */
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* The inputs. */
enum { X, W, R, BIAS, LENGTHS, STATE, MEMORY, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };

/* One direction's part of an input that has its directions along `axis`. */
static cf_tensor *entry_for(cf_import *node, int index, int axis, int direction) {
    return cf_has_input(node, index) ? entry_of(cf_input(node, index), axis, direction) : NULL;
}

/* The quantised form stores its matrices as cf_recurrent takes them. */
static cf_tensor *matrix_for(cf_import *node, int index, int direction) {
    cf_tensor *matrix = entry_for(node, index, 0, direction);
    return cf_variant(node) & QUANTIZED ? matrix : cf_transpose(matrix);
}

/* The parameters of all the activations, of which each takes its own off the front. */
typedef struct {
    cf_reals alphas, betas;
} parameter_lists;

static void name_activations(cf_import *node, cf_cell cell, int direction, parameter_lists *lists,
                             cf_activation *activations) {
    int count = cell == CF_CELL_RNN ? 1 : cell == CF_CELL_GRU ? 2 : 3;
    for (int i = 0; i < count; i++) {
        const char *name = cf_attr_string_at(node, "activations", direction * count + i);
        if (name)
            activations[i] = cf_gate_named(node, name, &lists->alphas, &lists->betas);
        else
            cf_refuse(node, CF_ERR_FORMAT, "activations needs %d names a direction", count);
    }
}

/* cf_recurrent checks every other extent. */
static bool check_directions(cf_import *node, int directions, int side) {
    int64_t hidden = cf_has_attr(node, "hidden_size") ? count_attr(node, "hidden_size", 1) : -1;
    bool quantized = cf_variant(node) & QUANTIZED;
    cf_expect_extents(node, W, CF_DIMS(directions, -1, -1));
    cf_expect_extents(node, R,
                      CF_DIMS(directions, quantized ? hidden : -1, quantized ? -1 : hidden));
    cf_expect_extents(node, BIAS, CF_DIMS(directions, -1));
    for (int index = STATE; index <= MEMORY; index++)
        cf_expect_extents(node, index, CF_DIMS(side ? -1 : directions, side ? directions : -1, -1));
    for (int index = W_SCALE; quantized && index <= R_ZERO; index++) {
        if (index == W_SCALE || index == R_SCALE) cf_expect_input(node, index);
        bool by_column = cf_input_shape(node, index).count > 1;
        cf_expect_extents(node, index, by_column ? CF_DIMS(directions, -1) : CF_DIMS(directions));
    }
    return cf_expect_extents(node, PEEPHOLES, CF_DIMS(directions, -1));
}

static cf_recurrent_options options_for(cf_import *node, int direction, int side) {
    cf_recurrent_options options = CF_RECURRENT_OPTIONS_INIT;
    options.bias = entry_for(node, BIAS, 0, direction);
    options.state = entry_for(node, STATE, side, direction);
    options.memory = entry_for(node, MEMORY, side, direction);
    options.lengths = cf_input(node, LENGTHS);
    options.peepholes = entry_for(node, PEEPHOLES, 0, direction);
    options.clip = fmax(cf_attr_float(node, "clip", 0), 0);
    options.linear_before_reset = cf_attr_flag(node, "linear_before_reset", false);
    options.coupled_forget = cf_attr_flag(node, "input_forget", false);
    options.weight_scale = entry_for(node, W_SCALE, 0, direction);
    options.weight_zero = entry_for(node, W_ZERO, 0, direction);
    options.recurrence_scale = entry_for(node, R_SCALE, 0, direction);
    options.recurrence_zero = entry_for(node, R_ZERO, 0, direction);
    return options;
}

static cf_tensor *import_recurrent(cf_import *node) {
    cf_cell cell = (cf_cell)(cf_variant(node) & ~QUANTIZED);
    int order = cf_attr_choice(node, "direction", "forward reverse bidirectional");
    int directions = order == BIDIRECTIONAL ? 2 : 1;
    int side = cf_attr_flag(node, "layout", false); /* The states' axis of directions. */
    if (!cf_expect_floats(node, X, 3, 3) || !check_directions(node, directions, side)) return NULL;
    cf_tensor *x = cf_move_axis(cf_input(node, X), side, 0);
    parameter_lists lists = {cf_attr_floats(node, "activation_alpha"),
                             cf_attr_floats(node, "activation_beta")};
    cf_tensor *results[3][2]; /* Each output, for each direction. */
    for (int direction = 0; direction < directions; direction++) {
        cf_activation activations[3];
        cf_recurrent_options options = options_for(node, direction, side);
        options.reverse = order == REVERSE || direction == 1;
        if (cf_has_attr(node, "activations")) {
            name_activations(node, cell, direction, &lists, activations);
            options.activations = activations;
        }
        cf_recurrent_result y = cf_recurrent(cell, x, matrix_for(node, W, direction),
                                             matrix_for(node, R, direction), &options);
        results[0][direction] = insert_axis(cf_move_axis(y.outputs, 0, side), 1 + side);
        results[1][direction] = insert_axis(y.state, side);
        results[2][direction] = insert_axis(y.memory, side);
    }
    for (int i = 1; i < cf_output_count(node); i++)
        cf_set_output(node, i, cf_cat(results[i], (size_t)directions, side));
    return cf_cat(results[0], (size_t)directions, side + 1);
}

/* output_sequence, of the first opsets, only says that Y may be left out. */
#define COMMON "activation_alpha:F activation_beta:F activations:S clip:f direction:s "
#define FLOAT COMMON "hidden_size:i layout:i output_sequence:i"

// clang-format off
const cf_importer cf_recurrent_importers[] = {
    {"RNN", 1, {3, 6}, 2, FLOAT, import_recurrent, CF_CELL_RNN},
    {"GRU", 1, {3, 6}, 2, FLOAT " linear_before_reset:i", import_recurrent, CF_CELL_GRU},
    {"LSTM", 1, {3, 8}, 3, FLOAT " input_forget:i", import_recurrent, CF_CELL_LSTM},
    {"com.microsoft.DynamicQuantizeLSTM", 1, {3, 12}, 3, COMMON "hidden_size:i! input_forget:i",
     import_recurrent, CF_CELL_LSTM | QUANTIZED},
    {0},
};
// clang-format on
