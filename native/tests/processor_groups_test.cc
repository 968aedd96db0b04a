#include "platform/processor_groups.h"

#include <doctest/doctest.h>

#include <climits>
#include <vector>

namespace tfenv_core::platform {
namespace {

TEST_CASE("CPUs are numbered through processor groups that are not full") {
  GroupMask found;
  REQUIRE(CpusToGroupMask({48, 48}, {48, 95}, &found).ok());
  CHECK(found.group == 1);
  CHECK(found.mask == (uint64_t{1} | uint64_t{1} << 47));
  CHECK(GroupMaskToCpus({48, 48}, found) == std::vector<int>{48, 95});
}

TEST_CASE("every CPU of uneven processor groups maps there and back") {
  const GroupSizes sizes = {64, 1, 40};
  for (int cpu = 0; cpu < 105; ++cpu) {
    GroupMask found;
    REQUIRE(CpusToGroupMask(sizes, {cpu}, &found).ok());
    CHECK(GroupMaskToCpus(sizes, found) == std::vector<int>{cpu});
  }
  CHECK(GroupMaskToCpus(sizes, {1, ~uint64_t{0}}) == std::vector<int>{64});
  CHECK(GroupMaskToCpus(sizes, {3, 1}).empty());
}

TEST_CASE("an affinity across processor groups, or beyond them, is refused") {
  GroupMask found;
  CHECK(CpusToGroupMask({48, 48}, {47, 48}, &found).code() == Code::kUnimplemented);
  CHECK(CpusToGroupMask({48, 48}, {96, INT_MAX}, &found).code() == Code::kInvalidArgument);
  REQUIRE(CpusToGroupMask({48, 48}, {1, 96}, &found).ok());
  CHECK(found.mask == 2);
}

TEST_CASE("a process has the CPUs of its mask, or of all the groups that it spans") {
  CHECK(CountProcessCpus({8}, {}, 0b1011) == 3);
  CHECK(CountProcessCpus({64, 64}, {1}, ~uint64_t{0}) == 64);
  CHECK(CountProcessCpus({48, 48, 8}, {0, 2}, 0) == 56);
}

TEST_CASE("a job's rate is a share of the whole machine, rounded up") {
  constexpr uint32_t kHardCap = 0x5, kMinMax = 0x11;
  CHECK(JobCpuQuota(kHardCap, 2500, 8) == 2);
  CHECK(JobCpuQuota(kHardCap, 2501, 8) == 3);
  CHECK(JobCpuQuota(kHardCap, 1, 8) == 1);
  CHECK(JobCpuQuota(kMinMax, 5000u << 16 | 100, 96) == 48);
}

TEST_CASE("a job without a hard limit sets no quota") {
  CHECK_FALSE(JobCpuQuota(0x4, 2500, 8));   // Not enabled.
  CHECK_FALSE(JobCpuQuota(0x1, 2500, 8));   // A soft rate.
  CHECK_FALSE(JobCpuQuota(0x3, 5, 8));      // A weight.
  CHECK_FALSE(JobCpuQuota(0x5, 10000, 8));  // The whole machine.
  CHECK_FALSE(JobCpuQuota(0x11, 100, 8));   // Only a minimum.
}

}  // namespace
}  // namespace tfenv_core::platform
