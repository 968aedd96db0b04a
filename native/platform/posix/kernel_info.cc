#include "platform/posix/kernel_info.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#ifdef __FreeBSD__
#include <sys/param.h>
// After sys/param.h, which it needs.
#include <sys/cpuset.h>
#endif

#include "tfenv/cleanup.h"

namespace tfenv_core::platform {

std::string ReadKernelText(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  tfenv::Cleanup close_descriptor([descriptor] { close(descriptor); });
  std::string text;
  char chunk[4096];
  for (;;) {
    const ssize_t count = read(descriptor, chunk, sizeof chunk);
    if (count > 0) {
      text.append(chunk, static_cast<size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      return text;
    }
  }
}

std::optional<std::vector<int>> ReadAffinity([[maybe_unused]] AffinityOf whom) {
  std::vector<int> cpus;
#if defined(__linux__)
  // The kernel refuses a mask smaller than its own, whose size it does not tell.
  const pid_t id = whom == AffinityOf::kThisThread ? 0 : getpid();
  for (size_t sets = 1; sets <= 1024; sets *= 2) {
    std::vector<cpu_set_t> mask(sets);
    const size_t bytes = sets * sizeof(cpu_set_t);
    if (sched_getaffinity(id, bytes, mask.data()) != 0) {
      if (errno == EINVAL) continue;
      break;
    }
    for (size_t cpu = 0; cpu < bytes * CHAR_BIT; ++cpu) {
      if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(static_cast<int>(cpu));
    }
    return cpus;
  }
#elif defined(__FreeBSD__)
  cpuset_t mask;
  const cpuwhich_t which = whom == AffinityOf::kThisThread ? CPU_WHICH_TID : CPU_WHICH_PID;
  if (cpuset_getaffinity(CPU_LEVEL_WHICH, which, -1, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
    }
    return cpus;
  }
#endif
  return std::nullopt;
}

}  // namespace tfenv_core::platform
