#include "platform/cgroup.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdint>

namespace tfenv_core::platform {
namespace {

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const size_t end = text.find(separator);
    parts.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

// The leading number, or -1 for anything else, such as "max".
int64_t ParseNumber(std::string_view text, int base = 10) {
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

bool ListsCpuController(std::string_view list) {
  const auto names = Split(list, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

// mountinfo writes a space in a path as \040.
std::string UnescapeMountPath(std::string_view text) {
  std::string path;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      path += static_cast<char>(ParseNumber(text.substr(i + 1, 3), 8));
      i += 3;
    } else {
      path += text[i];
    }
  }
  return path == "/" ? "" : path;
}

// This process's group in the unified hierarchy, or in the v1 hierarchy that controls the CPU.
std::optional<std::string> FindGroup(std::string_view memberships, bool unified) {
  for (std::string_view line : Split(memberships, '\n')) {
    const auto fields = Split(line, ':');
    if (fields.size() < 3 || !(unified ? fields[1].empty() : ListsCpuController(fields[1]))) {
      continue;
    }
    const std::string_view group = line.substr(fields[0].size() + fields[1].size() + 2);
    return std::string(group == "/" ? "" : group);
  }
  return std::nullopt;
}

std::optional<int> QuotaOf(const std::string& folder, bool unified, TextReader read) {
  int64_t quota, period;
  if (unified) {
    const std::string text = read(folder + "/cpu.max");
    const auto fields = Split(text, ' ');
    quota = ParseNumber(fields.front());
    period = ParseNumber(fields.back());
  } else {
    quota = ParseNumber(read(folder + "/cpu.cfs_quota_us"));
    period = ParseNumber(read(folder + "/cpu.cfs_period_us"));
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

std::optional<int> CgroupCpuQuota(TextReader read) {
  const std::string memberships = read("/proc/self/cgroup");
  const std::string mounts = read("/proc/self/mountinfo");
  std::optional<int> tightest;
  for (std::string_view line : Split(mounts, '\n')) {
    // id parent device ROOT MOUNT-POINT options [tags] - TYPE source OPTIONS
    const auto fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool unified = type == "cgroup2";
    if (!unified && !(type == "cgroup" && ListsCpuController(fields.back()))) continue;
    const std::optional<std::string> group = FindGroup(memberships, unified);
    if (!group) continue;

    // A container mounts only its own subtree, so the group counts from the mount's root.
    const std::string root = UnescapeMountPath(fields[3]);
    const bool below_root = (*group + "/").compare(0, root.size() + 1, root + "/") == 0;
    std::string below = below_root ? group->substr(root.size()) : "";
    for (const std::string mount_point = UnescapeMountPath(fields[4]);;) {
      const std::optional<int> quota = QuotaOf(mount_point + below, unified, read);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      const size_t slash = below.rfind('/');
      if (slash == std::string::npos) break;
      below.resize(slash);
    }
  }
  return tightest;
}

std::vector<int> ParseCpuList(std::string_view text) {
  std::vector<int> cpus;
  for (std::string_view range : Split(text, ',')) {
    const auto ends = Split(range, '-');
    const int64_t first = ParseNumber(ends.front()), last = ParseNumber(ends.back());
    if (first < 0) continue;
    for (int64_t cpu = first; cpu <= last; ++cpu) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

}  // namespace tfenv_core::platform
