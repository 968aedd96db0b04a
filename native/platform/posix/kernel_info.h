// Queries that several of the POSIX files share.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tfenv_core::platform {

// A file of /proc or /sys; "" if it cannot be read.
std::string ReadKernelText(const std::string& path);

enum class AffinityOf { kThisThread, kThisProcess };
std::optional<std::vector<int>> ReadAffinity(AffinityOf whom);

}  // namespace tfenv_core::platform
