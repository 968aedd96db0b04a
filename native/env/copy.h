#pragma once

#include <string>

#include "env/file_env.h"

namespace tfenv_core {

// For two paths of one filesystem. Without ids, paths are equal if their names are.
bool IsSameFile(const std::string& first, const FileStatistics& first_statistics,
                const std::string& second, const FileStatistics& second_statistics);

// Writes all of `source`, which is freshly opened, to `target`.
Status CopyContent(File& source, WritableFile& target, const CopyProgress& progress);

}  // namespace tfenv_core
