#include "platform/cgroup.h"

#include <doctest/doctest.h>

#include <map>

namespace tfenv_core::platform {
namespace {

using Files = std::map<std::string, std::string>;

// 0 stands for no cap.
int Quota(Files files, const std::string& groups, const std::string& mounts) {
  files["/proc/self/cgroup"] = groups;
  files["/proc/self/mountinfo"] = "20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts;
  return CgroupCpuQuota([&](const std::string& path) { return files[path]; }).value_or(0);
}

int UnifiedQuota(const std::string& parent, const std::string& own) {
  return Quota({{"/cg/a/cpu.max", parent}, {"/cg/a/b:c/cpu.max", own}}, "0::/a/b:c\n",
               "30 20 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
}

int LegacyQuota(const std::string& group, const std::string& quota) {
  return Quota({{"/my cg/cpu.cfs_quota_us", quota}, {"/my cg/cpu.cfs_period_us", "100000\n"}},
               "5:cpuset:/other\n4:cpu,cpuacct:" + group + "\n0::/\n",
               "31 20 0:27 /docker/1 /my\\040cg rw - cgroup cgroup rw,cpu,cpuacct\n");
}

TEST_CASE("cgroup v2 quotas round up, and the tightest ancestor counts") {
  CHECK(UnifiedQuota("", "250000 100000\n") == 3);
  CHECK(UnifiedQuota("", "200000 100000\n") == 2);
  CHECK(UnifiedQuota("", "50000 100000\n") == 1);
  CHECK(UnifiedQuota("max 100000\n", "max 100000\n") == 0);
  CHECK(UnifiedQuota("400000 100000\n", "max 100000\n") == 4);
  CHECK(UnifiedQuota("400000 100000\n", "900000 100000\n") == 4);
  CHECK(UnifiedQuota("nonsense", "5 0") == 0);
}

TEST_CASE("cgroup v1 quotas are found through a container's mount") {
  CHECK(LegacyQuota("/docker/1", "150000\n") == 2);
  CHECK(LegacyQuota("/docker/1/child", "150000\n") == 2);
  CHECK(LegacyQuota("/", "150000\n") == 2);
  CHECK(LegacyQuota("/docker/1", "-1\n") == 0);
  CHECK(Quota({}, "", "") == 0);
}

TEST_CASE("CPU lists expand") {
  CHECK(ParseCpuList("0-2,8,10-11\n") == std::vector<int>{0, 1, 2, 8, 10, 11});
  CHECK(ParseCpuList("\n").empty());
}

}  // namespace
}  // namespace tfenv_core::platform
