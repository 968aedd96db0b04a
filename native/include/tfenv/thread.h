// A named thread that joins on destruction. Header-only C++17.
#ifndef TFENV_THREAD_H_
#define TFENV_THREAD_H_

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "tfenv/error.h"
#include "tfenv/threads.h"

namespace tfenv {

// RequestStop and native_id are safe from any thread; the rest takes one thread at a time.
//
//   tfenv::Thread loader("loader", [&] { Load(); });
class Thread {
 public:
  // No thread.
  Thread() = default;

  // Runs `work()` on a new thread, or throws Error without running it.
  template <typename Work>
  Thread(const std::string& name, Work work,
         const tfenv_thread_options& options = TFENV_THREAD_OPTIONS_INIT)
      : failure_(std::make_shared<std::exception_ptr>()) {
    std::unique_ptr<Task<Work>> task(new Task<Work>{std::move(work), failure_});
    Status status;
    thread_ = tfenv_thread_start(&options, internal::WholeText(name), Run<Work>, task.get(),
                                 status.get());
    status.ThrowIfError();
    static_cast<void>(task.release());  // The thread frees it.
  }

  Thread(Thread&& other) noexcept
      : thread_(std::exchange(other.thread_, nullptr)), failure_(std::move(other.failure_)) {}

  // Joins this one's thread first.
  Thread& operator=(Thread&& other) noexcept {
    Thread taken(std::move(other));
    std::swap(thread_, taken.thread_);
    std::swap(failure_, taken.failure_);
    return *this;
  }

  // Joins. An exception of `work` that no Join has thrown is written to stderr.
  ~Thread() {
    if (thread_ == nullptr) return;
    TF_JoinThread(thread_);
    try {
      Rethrow();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "tfenv: a thread ended with an exception: %s\n", error.what());
    } catch (...) {
      std::fputs("tfenv: a thread ended with an exception\n", stderr);
    }
  }

  // Waits for the thread to end. Throws what `work` threw, once.
  void Join() { Wait(TFENV_FOREVER); }

  // The same, but returns false if the thread still runs after `timeout`.
  bool JoinFor(std::chrono::duration<double> timeout) {
    return Wait(timeout.count() < 0 ? 0 : timeout.count());
  }

  // See tfenv_wait_for_stop.
  void RequestStop() const noexcept {
    if (thread_ != nullptr) tfenv_thread_request_stop(thread_);
  }

  // 0 without a thread.
  std::uint64_t native_id() const noexcept { return thread_ ? tfenv_thread_native_id(thread_) : 0; }

 private:
  template <typename Work>
  struct Task {
    Work work;
    std::shared_ptr<std::exception_ptr> failure;
  };

  template <typename Work>
  static void Run(void* argument) {
    const std::unique_ptr<Task<Work>> task(static_cast<Task<Work>*>(argument));
    try {
      task->work();
    } catch (...) {
      *task->failure = std::current_exception();
      if (!*task->failure) throw;  // pthread_exit unwinds with no C++ exception, and must go on.
    }
  }

  bool Wait(double timeout) {
    if (thread_ == nullptr) return true;
    Status status;
    tfenv_thread_join(thread_, timeout, status.get());
    if (status.code() == TF_DEADLINE_EXCEEDED) return false;
    status.ThrowIfError();
    Rethrow();
    return true;
  }

  void Rethrow() {
    if (*failure_) std::rethrow_exception(std::exchange(*failure_, nullptr));
  }

  TF_Thread* thread_ = nullptr;
  std::shared_ptr<std::exception_ptr> failure_;
};

}  // namespace tfenv

#endif  // TFENV_THREAD_H_
