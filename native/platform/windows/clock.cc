#include "platform/clock.h"

#include <windows.h>

#include <algorithm>

namespace tfenv_core::platform {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr int64_t kNanosPerTick = 100;

// For a positive `value`; it cannot overflow.
int64_t DivideRoundingUp(int64_t value, int64_t unit) { return (value - 1) / unit + 1; }

// False where the timer is not to be had: before Windows 10 1803, or without a free handle.
bool SleepOnPreciseTimer(int64_t nanos) {
  constexpr DWORD kHighResolution = 0x2;  // CREATE_WAITABLE_TIMER_HIGH_RESOLUTION
  const HANDLE timer = CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS);
  if (timer == nullptr) return false;
  LARGE_INTEGER due;
  due.QuadPart = -DivideRoundingUp(nanos, kNanosPerTick);  // Negative means "from now".
  const bool slept = SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE) &&
                     WaitForSingleObject(timer, INFINITE) == WAIT_OBJECT_0;
  CloseHandle(timer);
  return slept;
}

}  // namespace

int64_t NowNanos() {
  constexpr int64_t kTicksFrom1601To1970 = 116'444'736'000'000'000;
  FILETIME now;
  GetSystemTimePreciseAsFileTime(&now);
  const int64_t ticks = static_cast<int64_t>(now.dwHighDateTime) << 32 | now.dwLowDateTime;
  return (ticks - kTicksFrom1601To1970) * kNanosPerTick;
}

int64_t MonotonicNanos() {
  LARGE_INTEGER counter, frequency;
  QueryPerformanceCounter(&counter);
  QueryPerformanceFrequency(&frequency);
  // In two steps, because the plain product overflows a quarter of an hour after boot.
  return counter.QuadPart / frequency.QuadPart * kNanosPerSecond +
         counter.QuadPart % frequency.QuadPart * kNanosPerSecond / frequency.QuadPart;
}

void SleepNanos(int64_t nanos) {
  if (nanos <= 0 || SleepOnPreciseTimer(nanos)) return;
  Sleep(static_cast<DWORD>(std::min<int64_t>(DivideRoundingUp(nanos, 1'000'000), INFINITE - 1)));
}

}  // namespace tfenv_core::platform
