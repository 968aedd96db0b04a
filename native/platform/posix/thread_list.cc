#include "platform/thread_list.h"

#include <cstring>

#if defined(__APPLE__)
#include <libproc.h>
#include <sys/proc_info.h>
#elif defined(__FreeBSD__)
#include <sys/param.h>
// After sys/param.h, which they need.
#include <sys/sysctl.h>
#include <sys/user.h>
#endif

namespace tfenv_core::platform {

#if defined(__APPLE__)

std::vector<ListedThread> ListThreads(int process_id) {
  constexpr int kListThreadIds = 28;  // XNU's PROC_PIDLISTTHREADIDS, which the SDK leaves out.
  std::vector<uint64_t> ids;
  for (size_t room = 256;; room *= 2) {
    ids.resize(room);
    const int bytes = proc_pidinfo(process_id, kListThreadIds, 0, ids.data(),
                                   static_cast<int>(room * sizeof(uint64_t)));
    if (bytes <= 0) return {};
    ids.resize(static_cast<size_t>(bytes) / sizeof(uint64_t));
    if (ids.size() < room) break;
  }
  std::vector<ListedThread> threads;
  for (const uint64_t id : ids) {
    proc_threadinfo info;
    if (proc_pidinfo(process_id, PROC_PIDTHREADID64INFO, id, &info, sizeof info) <= 0) continue;
    const char* state = "sleeping";
    if (info.pth_run_state == TH_STATE_RUNNING) state = "running";
    if (info.pth_run_state == TH_STATE_STOPPED) state = "stopped";
    if (info.pth_run_state == TH_STATE_UNINTERRUPTIBLE) state = "disk-sleep";
    threads.push_back({id, std::string(info.pth_name, strnlen(info.pth_name, sizeof info.pth_name)),
                       static_cast<double>(info.pth_user_time) * 1e-9,
                       static_cast<double>(info.pth_system_time) * 1e-9, state});
  }
  return threads;
}

#elif defined(__FreeBSD__)

std::vector<ListedThread> ListThreads(int process_id) {
  const int query[] = {CTL_KERN, KERN_PROC, KERN_PROC_PID | KERN_PROC_INC_THREAD, process_id};
  size_t bytes = 0;
  if (sysctl(query, 4, nullptr, &bytes, nullptr, 0) != 0) return {};
  // With room for threads that start between the two calls.
  std::vector<kinfo_proc> entries(bytes / sizeof(kinfo_proc) * 2 + 16);
  bytes = entries.size() * sizeof(kinfo_proc);
  if (sysctl(query, 4, entries.data(), &bytes, nullptr, 0) != 0) return {};
  entries.resize(bytes / sizeof(kinfo_proc));

  const auto seconds = [](const timeval& time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) * 1e-6;
  };
  std::vector<ListedThread> threads;
  for (const kinfo_proc& entry : entries) {
    const char* state = "sleeping";
    if (entry.ki_stat == SRUN) state = "running";
    if (entry.ki_stat == SSTOP) state = "stopped";
    threads.push_back(
        {static_cast<uint64_t>(entry.ki_tid), std::string(entry.ki_tdname) + entry.ki_moretdname,
         seconds(entry.ki_rusage.ru_utime), seconds(entry.ki_rusage.ru_stime), state});
  }
  return threads;
}

#else

// psutil lists the threads here, and ThreadName() names them.
std::vector<ListedThread> ListThreads(int) { return {}; }

#endif

}  // namespace tfenv_core::platform
