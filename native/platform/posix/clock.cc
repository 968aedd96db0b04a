#include "platform/clock.h"

#include <time.h>

namespace tfenv_core::platform {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;

int64_t ReadClock(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * kNanosPerSecond + now.tv_nsec;
}

}  // namespace

int64_t NowNanos() { return ReadClock(CLOCK_REALTIME); }

int64_t MonotonicNanos() {
#ifdef __APPLE__
  // CLOCK_MONOTONIC has only microseconds there.
  return ReadClock(CLOCK_UPTIME_RAW);
#else
  return ReadClock(CLOCK_MONOTONIC);
#endif
}

void SleepNanos(int64_t nanos) {
  timespec duration;
  duration.tv_sec = nanos / kNanosPerSecond;
  duration.tv_nsec = nanos % kNanosPerSecond;
  nanosleep(&duration, nullptr);
}

}  // namespace tfenv_core::platform
