/** A device is a back end with its settings. Every tensor belongs to one. */
#ifndef CASTFUSE_DEVICE_H
#define CASTFUSE_DEVICE_H

#include "castfuse/base.h"

CF_BEGIN_DECLS

/** Reference-counted. Any number of threads may use one at once. */
typedef struct cf_device cf_device;

typedef enum cf_executor {
    CF_EXECUTOR_NATIVE = 0,  /**< Compiles kernels to machine code, and interprets any it cannot. */
    CF_EXECUTOR_PORTABLE = 1 /**< Interprets every kernel, and needs no executable memory. */
} cf_executor;

typedef enum cf_isa {
    CF_ISA_BASELINE = 0, /**< What every CPU of the architecture has: SSE2, or NEON. */
    CF_ISA_AVX2 = 1,     /**< With FMA, F16C and BMI2. */
    CF_ISA_AVX512 = 2    /**< Its F, BW, DQ and VL parts. */
} cf_isa;

/** Optional instructions, as bits of a set. None changes a result. */
typedef enum cf_cpu_feature {
    CF_CPU_VNNI = 1,   /**< Dot products of bytes: AVX-512 VNNI, or AVX-VNNI under AVX2. */
    CF_CPU_BF16 = 2,   /**< AVX-512's dot product of bf16. */
    CF_CPU_DOTPROD = 4 /**< Arm's dot products of bytes. */
} cf_cpu_feature;

typedef enum cf_precision {
    CF_PRECISION_EXACT = 0, /**< Every op rounds to its dtype. */
    CF_PRECISION_WIDE = 1,  /**< f16 and bf16 intermediates are carried as f32. */
    /** As exact, but an op's result that is too large for f16 keeps its value. It becomes infinity
     *  only when it is read, or in a cast to f16 that the graph asks for. */
    CF_PRECISION_HEADROOM = 2
} cf_precision;

/** Of these, only the precision changes a result, and x86's baseline that of a matmul. */
typedef enum cf_setting {
    /** The most threads that one evaluation uses, up to 256. 0 for the default, which honours the
     *  affinity mask, the cgroup's quota and OMP_NUM_THREADS. */
    CF_SETTING_THREADS = 0,
    /** 1 by default, or CASTFUSE_FUSION. With 0, every op runs alone, as recorded. */
    CF_SETTING_FUSION = 1,
    /** A cf_executor: native by default, or CASTFUSE_EXECUTOR. */
    CF_SETTING_EXECUTOR = 2,
    /** A cf_isa, as a ceiling: the best that the CPU has by default, or CASTFUSE_ISA. */
    CF_SETTING_ISA = 3,
    /** A cf_precision, or CASTFUSE_PRECISION. Until it is set, it reads as exact, which is the
     *  precision of the ops that a program records, and the nodes of a model have headroom. */
    CF_SETTING_PRECISION = 4,
    /** The most bytes that tensors and workspaces may hold at once. 0, the default, for the
     *  machine's memory, or the cgroup's limit if that is lower. Borrowed buffers, packed weights,
     *  and a session's weights and plans do not count. */
    CF_SETTING_MEMORY_LIMIT = 5,
    /** With 1, mixing dtypes in an op is CF_ERR_DTYPE. With 0, the default, they promote. */
    CF_SETTING_STRICT_DTYPES = 6,
    /** 1 by default, or CASTFUSE_SPINNING: idle threads spin for a moment before they sleep, which
     *  makes the next kernel start sooner. With 0 they use no CPU once a run has ended. */
    CF_SETTING_SPINNING = 7,
    /** 0 by default, or CASTFUSE_MAP_FILES. With 1, sessions map their files instead of reading
     *  them, so that processes share the weights. The files must then not be written to. */
    CF_SETTING_MAP_FILES = 8,
    /** A set of cf_cpu_feature, as a ceiling: all that the CPU has by default, less any that
     *  CASTFUSE_ISA masks, as "avx512,-vnni" and "-dotprod" do. CF_ISA_BASELINE masks them all. */
    CF_SETTING_CPU_FEATURES = 9
} cf_setting;

/** Makes a device with the default settings, which the caller releases; NULL on failure.
 *  CF_ERR_ARGUMENT names an environment variable whose value is not understood. */
CF_API cf_status cf_device_new(cf_device **device);

/** As cf_device_new, with the settings of `model`. The two count their memory apart, and their
 *  tensors do not mix. */
CF_API cf_status cf_device_copy(const cf_device *model, cf_device **device);

/** Adds a reference that belongs to the caller, and returns `device`. NULL is ignored. */
CF_API cf_device *cf_device_retain(cf_device *device);

/** Drops a reference. Tensors, functions and sessions keep their device alive, so it may be
 *  released before them. NULL is ignored. */
CF_API void cf_device_release(cf_device *device);

/** Changes a setting for whatever is planned from now on; a cf_function keeps the settings that it
 *  was made with. Not to be called while another thread uses the device. An unknown setting or a
 *  value out of its range is CF_ERR_ARGUMENT, and changes nothing. */
CF_API cf_status cf_device_set(cf_device *device, cf_setting setting, int64_t value);

/** The value in force: the real thread count, instruction set, features and memory limit, never
 *  "default". -1 for NULL or an unknown setting. */
CF_API int64_t cf_device_get(const cf_device *device, cf_setting setting);

/** Returns to the system the freed buffers that castfuse keeps mapped for reuse, those of every
 *  device. Any thread may call it at any time. The end of a session or a device does so too. */
CF_API void cf_trim_memory(void);

CF_END_DECLS

#endif
