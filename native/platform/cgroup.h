// Linux's CPU files, parsed apart from the OS so that every platform can test the logic.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "tfenv/export.h"

namespace tfenv_core::platform {

// Gives a file's text, or "" if it cannot be read.
using TextReader = FunctionRef<std::string(const std::string& path)>;

// The tightest quota on this process's cgroup or an ancestor, v1 or v2, in CPUs rounded up.
TFENV_EXPORT std::optional<int> CgroupCpuQuota(TextReader read);

// "0-2,8" gives {0, 1, 2, 8}.
TFENV_EXPORT std::vector<int> ParseCpuList(std::string_view text);

}  // namespace tfenv_core::platform
