#include "platform/processor_groups.h"

#include <bitset>
#include <cerrno>
#include <cstddef>
#include <string>

namespace tfenv_core::platform {

Status CpusToGroupMask(const GroupSizes& sizes, const std::vector<int>& cpus, GroupMask* result) {
  GroupMask found;
  int first_cpu = 0;
  for (size_t group = 0; group < sizes.size(); first_cpu += sizes[group++]) {
    uint64_t mask = 0;
    for (int cpu : cpus) {
      if (cpu >= first_cpu && cpu < first_cpu + sizes[group]) {
        mask |= uint64_t{1} << (cpu - first_cpu);
      }
    }
    if (mask == 0) continue;
    if (found.mask != 0) {
      return Status(Code::kUnimplemented,
                    "Windows pins a thread within one processor group, and CPU " +
                        std::to_string(first_cpu) + " starts another");
    }
    found = {static_cast<int>(group), mask};
  }
  if (found.mask == 0) return ErrnoStatus(EINVAL, "this machine has none of these CPUs");
  *result = found;
  return {};
}

std::vector<int> GroupMaskToCpus(const GroupSizes& sizes, GroupMask affinity) {
  std::vector<int> cpus;
  int first_cpu = 0;
  for (size_t group = 0; group < sizes.size(); first_cpu += sizes[group++]) {
    if (static_cast<int>(group) != affinity.group) continue;
    for (int bit = 0; bit < sizes[group]; ++bit) {
      if (affinity.mask >> bit & 1) cpus.push_back(first_cpu + bit);
    }
  }
  return cpus;
}

int CountProcessCpus(const GroupSizes& sizes, const std::vector<int>& groups, uint64_t mask) {
  if (groups.size() <= 1) return static_cast<int>(std::bitset<64>(mask).count());
  int count = 0;
  for (int group : groups) {
    if (static_cast<size_t>(group) < sizes.size()) count += sizes[group];
  }
  return count;
}

std::optional<int> JobCpuQuota(uint32_t control_flags, uint32_t rate_word, int machine_cpus) {
  // JOB_OBJECT_CPU_RATE_CONTROL_*. A weight, or a rate without the hard cap, only shares out a
  // busy machine.
  constexpr uint32_t kEnabled = 0x1, kHardCap = 0x4, kMinMaxRate = 0x10;
  constexpr int64_t kWholeMachine = 10000;

  if (!(control_flags & kEnabled) || !(control_flags & (kHardCap | kMinMaxRate))) {
    return std::nullopt;
  }
  // MaxRate is the upper half of the word.
  const int64_t rate = (control_flags & kMinMaxRate) ? rate_word >> 16 : rate_word;
  if (rate == 0 || rate >= kWholeMachine) return std::nullopt;
  return static_cast<int>((rate * machine_cpus + kWholeMachine - 1) / kWholeMachine);
}

}  // namespace tfenv_core::platform
