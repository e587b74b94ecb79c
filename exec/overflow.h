/* Noticing that a result overflowed. The CPU's conversion to f16 raises a sticky flag when it does,
 * so a loop pays nothing for it. An overflow of f32, or of a lane past the end of a row, raises the
 * same flag: it may be raised in vain, and is never missed. */
#ifndef CF_EXEC_OVERFLOW_H
#define CF_EXEC_OVERFLOW_H

#include "core/device.h"

/* Whether loops that are compiled with these settings raise the flag. Conversions in software do
 * not, and nor does every emulator. False for want of memory too. */
bool cf_loops_flag_overflow(const cf_settings *settings);

#endif
