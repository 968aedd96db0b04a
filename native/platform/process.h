#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "tfenv/export.h"

namespace tfenv_core::platform {

// "linux", "macos", "freebsd" or "windows".
TFENV_EXPORT const char* OsName();

TFENV_EXPORT int64_t ProcessId();

TFENV_EXPORT size_t PageSize();

// The process's environment as it is now; empty when the variable is unset.
TFENV_EXPORT std::optional<std::string> EnvironmentVariable(const std::string& name);

// CPUs that the machine has online.
TFENV_EXPORT int OnlineCpus();

// CPUs that the process, whichever thread asks, may be scheduled on.
TFENV_EXPORT int SchedulableCpus();

// The CPUs' worth of time that a cgroup or a Windows job allows, rounded up; empty without a cap.
TFENV_EXPORT std::optional<int> CpuQuota();

// Calls `action` when the program calls exit() or returns from main, while its other threads live.
void RunAtExit(void (*action)());

// Does nothing where there is no fork.
TFENV_EXPORT void RegisterForkHandlers(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace tfenv_core::platform
