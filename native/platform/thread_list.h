#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tfenv/export.h"

namespace tfenv_core::platform {

struct ListedThread {
  uint64_t id;
  std::string name;
  double user_seconds;
  double system_seconds;
  const char* state;  // In psutil's words.
};

// A process's threads, on macOS and FreeBSD, where psutil has no names and (on macOS) no true ids.
// Empty elsewhere, and for a process that is gone or forbidden.
TFENV_EXPORT std::vector<ListedThread> ListThreads(int process_id);

}  // namespace tfenv_core::platform
