#include "platform/process.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "platform/cgroup.h"
#include "platform/posix/kernel_info.h"

namespace tfenv_core::platform {

const char* OsName() {
#if defined(__linux__)
  return "linux";
#elif defined(__APPLE__)
  return "macos";
#elif defined(__FreeBSD__)
  return "freebsd";
#else
#error "tfenv runs on Linux, macOS, FreeBSD and Windows"
#endif
}

int64_t ProcessId() { return getpid(); }

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::optional<std::string> EnvironmentVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) return std::nullopt;
  return value;
}

int OnlineCpus() { return static_cast<int>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN))); }

int SchedulableCpus() {
  const auto cpus = ReadAffinity(AffinityOf::kThisProcess);
  return cpus ? static_cast<int>(cpus->size()) : OnlineCpus();
}

std::optional<int> CpuQuota() {
#ifdef __linux__
  return CgroupCpuQuota([](const std::string& path) { return ReadKernelText(path); });
#else
  return std::nullopt;
#endif
}

void RunAtExit(void (*action)()) { std::atexit(action); }

void RegisterForkHandlers(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace tfenv_core::platform
