// The arithmetic of Windows's processor groups and job limits. Portable, because no emulator can
// show a second group or a limit.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/status.h"

namespace tfenv_core::platform {

// How many CPUs each group has, at most 64. CPUs are numbered through the groups without gaps:
// with two groups of 48, CPU 48 is bit 0 of group 1.
using GroupSizes = std::vector<int>;

struct GroupMask {
  int group = 0;
  uint64_t mask = 0;
};

// Leaves out CPUs that the machine lacks, as Linux does. kInvalidArgument if that leaves none, and
// kUnimplemented if the rest lie in several groups.
TFENV_EXPORT Status CpusToGroupMask(const GroupSizes& sizes, const std::vector<int>& cpus,
                                    GroupMask* result);

// Sorted.
TFENV_EXPORT std::vector<int> GroupMaskToCpus(const GroupSizes& sizes, GroupMask affinity);

// The CPUs of a process that spans `groups`. Its affinity mask counts only if that is one group.
TFENV_EXPORT int CountProcessCpus(const GroupSizes& sizes, const std::vector<int>& groups,
                                  uint64_t mask);

// The CPUs' worth of time, rounded up, in the two words of JOBOBJECT_CPU_RATE_CONTROL_INFORMATION;
// empty if they set no cap.
TFENV_EXPORT std::optional<int> JobCpuQuota(uint32_t control_flags, uint32_t rate_word,
                                            int machine_cpus);

}  // namespace tfenv_core::platform
