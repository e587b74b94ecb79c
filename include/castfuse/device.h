/** A device is a back end with its settings. Every tensor belongs to one. */
#ifndef CASTFUSE_DEVICE_H
#define CASTFUSE_DEVICE_H

#include "castfuse/base.h"

CF_BEGIN_DECLS

typedef struct cf_device cf_device;

typedef enum cf_executor { CF_EXECUTOR_NATIVE = 0, CF_EXECUTOR_PORTABLE = 1 } cf_executor;
typedef enum cf_isa { CF_ISA_BASELINE = 0, CF_ISA_AVX2 = 1, CF_ISA_AVX512 = 2 } cf_isa;
typedef enum cf_precision {
    CF_PRECISION_EXACT = 0, /**< Every op rounds to its dtype. */
    CF_PRECISION_WIDE = 1   /**< f16 and bf16 intermediates are carried as f32. */
} cf_precision;

/** Of these, only the precision changes a result, and the instruction set that of a matmul. */
typedef enum cf_setting {
    /** 0 for the default, which honours the affinity mask, the cgroup's quota and
     *  OMP_NUM_THREADS. */
    CF_SETTING_THREADS = 0,
    /** 1 by default, or CASTFUSE_FUSION. With 0, every op runs alone, as recorded. */
    CF_SETTING_FUSION = 1,
    /** A cf_executor: native by default, or CASTFUSE_EXECUTOR. */
    CF_SETTING_EXECUTOR = 2,
    /** A cf_isa, as a ceiling: the best that the CPU has by default, or CASTFUSE_ISA. */
    CF_SETTING_ISA = 3,
    /** A cf_precision: exact by default, or CASTFUSE_PRECISION. */
    CF_SETTING_PRECISION = 4,
    /** The most bytes that tensors and workspaces may hold at once; 0, the default, for the
     *  machine's memory. Borrowed buffers and mapped files do not count. */
    CF_SETTING_MEMORY_LIMIT = 5,
    /** With 1, mixing dtypes in an op is CF_ERR_DTYPE. With 0, the default, they promote. */
    CF_SETTING_STRICT_DTYPES = 6
} cf_setting;

/** Makes a device with the default settings. CF_ERR_ARGUMENT names an environment variable whose
 *  value is not understood. */
CF_API cf_status cf_device_new(cf_device **device);

/** Makes a device with the settings of another. */
CF_API cf_status cf_device_copy(const cf_device *model, cf_device **device);

/** Tensors, functions and sessions keep their device alive, so it may be released before them. */
CF_API cf_device *cf_device_retain(cf_device *device);
CF_API void cf_device_release(cf_device *device);

/** Changes a setting for whatever is planned from now on; a cf_function keeps the settings that it
 *  was made with. Not to be called while another thread uses the device. */
CF_API cf_status cf_device_set(cf_device *device, cf_setting setting, int64_t value);

/** The value in force: the real thread count and instruction set, never "default". -1 for an
 *  unknown setting. */
CF_API int64_t cf_device_get(const cf_device *device, cf_setting setting);

/** Returns to the system the freed buffers that castfuse keeps mapped for reuse. */
CF_API void cf_trim_memory(void);

CF_END_DECLS

#endif
