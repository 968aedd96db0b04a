// Decisions that only one OS needs, kept free of its headers so that every OS can test them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/status.h"

namespace tfenv_core::platform {

// Whether this errno from a sync says "no such call here" rather than "your data is lost".
TFENV_EXPORT bool IsUnsupportedSync(int error_number);

// macOS: tries F_FULLFSYNC, and plain fsync only on a volume that lacks it. A fallback after a real
// failure would report success for lost data. All three return an errno, or 0.
TFENV_EXPORT int SyncWithFallback(FunctionRef<int()> full_sync, FunctionRef<int()> plain_sync);

// Windows: the \\?\ form of a normalised absolute path, which lifts the limit of 260 characters.
TFENV_EXPORT std::string ToExtendedPath(std::string_view absolute);
TFENV_EXPORT std::string FromExtendedPath(std::string_view path);

// Windows: virus scanners and indexers hold files open for a moment, which fails a rename or a
// delete. Repeats `attempt`, which returns a Win32 error or 0, for about two seconds at most.
TFENV_EXPORT uint32_t RetryWhileHeldOpen(FunctionRef<uint32_t()> attempt,
                                         FunctionRef<void(int64_t nanos)> sleep);

}  // namespace tfenv_core::platform
