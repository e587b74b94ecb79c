/* Cast, CastLike and BitCast. */
#include "core/author.h"
#include "onnx/ops/fold.h"
#include "onnx/schema.h"

static bool is_float8(cf_dtype dtype) {
    return dtype == CF_F8E4M3FN || dtype == CF_F8E4M3FNUZ || dtype == CF_F8E5M2 ||
           dtype == CF_F8E5M2FNUZ || dtype == CF_F8E8M0;
}

/* Unlike the casts that other importers record, it leaves no headroom. */
static cf_tensor *model_cast(cf_tensor *x, cf_dtype to, cf_cast_mode mode) {
    cf_author author = cf_current_author();
    if (author == CF_BY_MODEL) cf_author_swap(CF_BY_MODEL_CAST);
    cf_tensor *y = cf_cast_with(x, to, mode);
    cf_author_swap(author);
    return y;
}

static cf_tensor *cast_to(cf_import *node, cf_dtype to) {
    static const cf_rounding roundings[] = {CF_ROUND_UP, CF_ROUND_DOWN, CF_ROUND_NEAREST};
    cf_rounding rounding = roundings[cf_attr_choice(node, "round_mode", "up down nearest")];
    bool saturates = cf_attr_flag(node, "saturate", true) && is_float8(to);
    cf_onnx_value *value = cf_input_value(node, 0);
    cf_onnx_value *folded =
        value->host && value->dtype == to ? value : cf_fold_cast(node, value, to);
    if (folded) {
        node->recorder->folded_casts++;
        return cf_give(node, folded);
    }
    cf_tensor *x = cf_input(node, 0);
    /* Recorded, so that a dump counts it among the casts that were removed. */
    if (value->dtype == to) return cf_cast(x, to);
    cf_cast_mode mode = saturates ? CF_CAST_SATURATE : CF_CAST_DEFAULT;
    if (to == CF_F8E8M0)
        return cf_cast_e8m0(value->dtype == CF_STRING ? cf_cast(x, CF_F64) : x, mode, rounding);
    /* ONNX has a float wrap into 4 or 2 bits, where the engine would clamp it. */
    if (cf_dtype_is_float(value->dtype) && cf_dtype_is_integer(to) && cf_onnx_per_byte(to) > 1)
        x = cf_cast(x, CF_I32);
    return model_cast(x, to, mode);
}

static cf_tensor *import_cast_by_name(cf_import *node) {
    const cf_onnx_type *type = cf_onnx_type_of_name(cf_attr_string(node, "to", ""));
    if (!type) return cf_refuse(node, cf_last_status(), "the attribute 'to': %s", cf_last_error());
    return cast_to(node, type->dtype);
}

static cf_tensor *import_cast(cf_import *node) {
    return cast_to(node, cf_attr_dtype(node, "to", CF_F32));
}

static cf_tensor *import_cast_like(cf_import *node) {
    node->sources = cf_input_value(node, 0)->sources; /* The other lends only its dtype. */
    return cast_to(node, cf_input_dtype(node, 1));
}

static cf_tensor *import_bit_cast(cf_import *node) {
    return cf_bitcast(cf_input(node, 0), cf_attr_dtype(node, "to", CF_F32));
}

const cf_importer cf_cast_importers[] = {
    {"Cast", 1, {1, 1}, 1, "to:s!", import_cast_by_name, 0},
    {"Cast", 6, {1, 1}, 1, "to:d! saturate:i=1 round_mode:s=up", import_cast, 0},
    {"Cast", 19, {1, 1}, 1, "to:d! saturate:i round_mode:s=up", import_cast, 0},
    {"Cast", 24, {1, 1}, 1, "to:d! saturate:i round_mode:s", import_cast, 0},
    {"CastLike", 15, {2, 2}, 1, "saturate:i=1 round_mode:s=up", import_cast_like, 0},
    {"CastLike", 19, {2, 2}, 1, "saturate:i round_mode:s=up", import_cast_like, 0},
    {"CastLike", 24, {2, 2}, 1, "saturate:i round_mode:s", import_cast_like, 0},
    {"BitCast", 26, {1, 1}, 1, "to:d!", import_bit_cast, 0},
    {0},
};
