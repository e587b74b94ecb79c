/* What a comparison of a model with its reference leaves behind. An error is relative, in the L2
 * norm over all the samples, and infinite if a value is that or NaN on one side alone. */
#ifndef CF_DRIFT_AGAINST_REPORT_H
#define CF_DRIFT_AGAINST_REPORT_H

#include "drift/report.h"
#include "dump/writer.h"
#include "onnx/model.h"

typedef enum {
    CF_LAYER_DIFFERS,
    CF_LAYER_ROUNDS,
    CF_LAYER_IS_COARSE,
    CF_LAYER_CLIPS,
    CF_LAYER_OVERFLOWS
} cf_layer_cause;

typedef struct {
    const char *node, *op; /* The reference's. For an input of the model, its name and NULL. */
    const char *value;
    bool only_rounds;
    int order;    /* Among the layers, by when each runs. */
    double added; /* To the output that it harms most, when every other layer is the reference's. */
    double local; /* Of its own result, on the reference's inputs. */
    double drift; /* Of its result in a run of the whole model. */
    cf_layer_cause cause;
    double low, high, step; /* What its result is quantised to. The step is 0 if it is not. */
    double least, greatest; /* Of the reference's finite values. */
} cf_layer_row;

typedef struct {
    const char *name;
    double drift, cosine;
} cf_output_row;

typedef struct cf_against {
    size_t sample_count;
    cf_layer_row *layers; /* By the error that they add. */
    size_t layer_count;
    cf_output_row *outputs;
    size_t output_count;
    double drift; /* The largest of the outputs'. */

    const char **keep;
    size_t keep_count;
    double kept_weights;   /* The share of the reference's weights that those nodes read. */
    double expected_drift; /* With those nodes in f32. */
} cf_against;

/* Fills in the report's `against` and its count of findings. It must have its options. */
cf_status cf_survey(const cf_model *model, const cf_model *reference, cf_tensor *const *samples,
                    size_t sample_count, cf_drift *report);

void cf_write_against_text(cf_writer *out, const cf_drift *report);
void cf_write_against_json(cf_writer *out, const cf_drift *report);

#endif
