#include "fusion/reason.h"

#define REASON_ROW(id, ...) [CF_WHY_##id] = {__VA_ARGS__},
const cf_reason_info cf_reasons[CF_WHY_COUNT] = {CF_REASONS(REASON_ROW)};
