/* What makes a spectrogram: Fourier transforms, windows, and the bank of mel filters. */
#include "onnx/ops/operands.h"

#include <inttypes.h>
#include <math.h>

static cf_tensor *import_dft(cf_import *node) {
    cf_tensor *x = cf_input(node, 0);
    int64_t named = cf_opset(node) < 20 ? cf_attr_int(node, "axis", 1) : cf_input_int(node, 2, -2);
    int axis = cf_axis_in(node, named, rank_of(x));
    bool inverse = cf_attr_flag(node, "inverse", false);
    bool onesided = cf_attr_flag(node, "onesided", false);
    int64_t given = extent_of(x, axis);
    int64_t length = cf_input_int(node, 1, inverse && onesided ? 2 * (given - 1) : given);
    return cf_dft(x, axis, length, inverse, onesided);
}

/* The frames are windowed in f64 too, so that the result rounds once. */
static cf_tensor *import_stft(cf_import *node) {
    if (!cf_expect_floats(node, 0, 2, 3)) return NULL;
    cf_tensor *input = cf_input(node, 0), *window = cf_input(node, 2);
    int64_t hop = cf_bounded(node, "frame_step", cf_input_int(node, 1, 1), 1);
    int64_t n = cf_input_int(node, 3, window ? extent_of(window, 0) : extent_of(input, 1));
    if (n < 1 || n > extent_of(input, 1))
        return cf_refuse(node, CF_ERR_SHAPE, "frames of %" PRId64 " do not fit the signal", n);
    if (!cf_expect_extents(node, 2, CF_DIMS(n))) return NULL;
    cf_tensor *signal = converted(rank_of(input) == 2 ? insert_axis(input, 2) : input, CF_F64);
    cf_tensor *frames = cf_unfold(signal, 1, n, hop);
    if (window) frames = cf_mul(frames, cast_like(window, frames));
    bool onesided = cf_attr_flag(node, "onesided", true);
    return cast_like(cf_dft(cf_transpose(frames), 2, n, false, onesided), input);
}

enum { HANN, HAMMING, BLACKMAN };

static cf_tensor *in_output_dtype(cf_import *node, cf_tensor *x) {
    return converted(x, cf_attr_dtype(node, "output_datatype", CF_F32));
}

static cf_tensor *import_window(cf_import *node) {
    /* The weights of cos(0), cos(x) and cos(2x). */
    static const double harmonics[][3] = {[HANN] = {0.5, -0.5, 0},
                                          [HAMMING] = {25.0 / 46, -21.0 / 46, 0},
                                          [BLACKMAN] = {0.42, -0.5, 0.08}};
    const double chosen[] = {cf_attr_float(node, "alpha", 0.54f),
                             -cf_attr_float(node, "beta", 0.46f), 0};
    bool chooses = cf_variant(node) == HAMMING && cf_opset(node) >= 29;
    const double *weights = chooses ? chosen : harmonics[cf_variant(node)];
    int64_t size = cf_bounded(node, "size", cf_input_int(node, 0, 0), 0);
    int64_t period = cf_max64(size - !cf_attr_flag(node, "periodic", true), 1);
    cf_tensor *angle =
        scaled(cf_iota(cf_import_device(node), CF_F64, size), 2 * M_PI / (double)period);
    cf_tensor *waves =
        cf_add(scaled(cf_cos(angle), weights[1]), scaled(cf_cos(scaled(angle, 2)), weights[2]));
    return in_output_dtype(node, cf_add(waves, cf_float(weights[0])));
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }
static double hertz_of(double mel) { return 700 * (pow(10, mel / 2595) - 1); }

/* Filter i is a triangle that rises from corner i to corner i + 1, and falls to corner i + 2. */
static cf_tensor *import_mel_weights(cf_import *node) {
    int64_t filters = cf_bounded(node, "num_mel_bins", cf_input_int(node, 0, 0), 0);
    int64_t length = cf_bounded(node, "dft_length", cf_input_int(node, 1, 1), 1);
    int64_t rate = cf_bounded(node, "sample_rate", cf_input_int(node, 2, 1), 1);
    double lowest = cf_input_real(node, 3, 0), highest = cf_input_real(node, 4, 0);
    if (!(lowest >= 0 && lowest <= highest && highest <= (double)rate))
        return cf_refuse(node, CF_ERR_VALUE, "the band from %g to %g Hz is out of range", lowest,
                         highest);
    double *corners = cf_scratch(node, (size_t)filters + 2, sizeof *corners);
    if (!corners) return NULL;
    double pitch = (mel_of(highest) - mel_of(lowest)) / (double)(filters + 2);
    for (int64_t i = 0; i < filters + 2; i++)
        corners[i] = floor((double)(length + 1) * hertz_of(mel_of(lowest) + (double)i * pitch) /
                           (double)rate);
    cf_tensor *all = cf_from_data(cf_import_device(node), CF_F64, CF_DIMS(filters + 2), corners);
    cf_tensor *peak = part_of(all, 0, 1, filters);
    cf_tensor *bin = converted(cf_positions_along(node, length / 2 + 1, 0, 2), CF_F64);
    cf_tensor *foot =
        cf_where(cf_less(bin, peak), part_of(all, 0, 0, filters), part_of(all, 0, 2, filters));
    cf_tensor *width = cf_maximum(cf_abs(cf_sub(foot, peak)), cf_float(1));
    cf_tensor *height = cf_sub(cf_float(1), cf_div(cf_abs(cf_sub(bin, peak)), width));
    return in_output_dtype(node, cf_relu(height));
}

const cf_importer cf_spectral_importers[] = {
    {"DFT", 17, {1, 2}, 1, "axis:i inverse:i onesided:i", import_dft, 0},
    {"DFT", 20, {1, 3}, 1, "inverse:i onesided:i", import_dft, 0},
    {"STFT", 17, {2, 4}, 1, "onesided:i", import_stft, 0},
    {"HannWindow", 17, {1, 1}, 1, "output_datatype:i periodic:i", import_window, HANN},
    {"HammingWindow", 17, {1, 1}, 1, "output_datatype:i periodic:i", import_window, HAMMING},
    {"HammingWindow",
     29,
     {1, 1},
     1,
     "alpha:f beta:f output_datatype:i periodic:i",
     import_window,
     HAMMING},
    {"BlackmanWindow", 17, {1, 1}, 1, "output_datatype:i periodic:i", import_window, BLACKMAN},
    {"MelWeightMatrix", 17, {5, 5}, 1, "output_datatype:i", import_mel_weights, 0},
    {0},
};
