#pragma once

#include <cstdint>

#include "tfenv/export.h"

namespace tfenv_core::platform {

// Since the Unix epoch.
TFENV_EXPORT int64_t NowNanos();

// Since an arbitrary moment; never goes back.
TFENV_EXPORT int64_t MonotonicNanos();

// Sleeps about this long, rounded up to what the OS can do. A signal may end it early.
TFENV_EXPORT void SleepNanos(int64_t nanos);

}  // namespace tfenv_core::platform
