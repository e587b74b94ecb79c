/** castfuse: lazy tensors whose casts are removed or fused, without changing a bit.
 *  This header includes the whole public API. Start reading at base.h, and then tensor.h. */
#ifndef CASTFUSE_CASTFUSE_H
#define CASTFUSE_CASTFUSE_H

#include "castfuse/base.h"
#include "castfuse/bench.h"
#include "castfuse/device.h"
#include "castfuse/drift.h"
#include "castfuse/dtype.h"
#include "castfuse/dump.h"
#include "castfuse/function.h"
#include "castfuse/image.h"
#include "castfuse/linalg.h"
#include "castfuse/nn.h"
#include "castfuse/ops.h"
#include "castfuse/profile.h"
#include "castfuse/scalar.h"
#include "castfuse/scan.h"
#include "castfuse/session.h"
#include "castfuse/tensor.h"
#include "castfuse/weights.h"

#endif
