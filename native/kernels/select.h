// Chooses the kernels for this CPU, and the floating-point mode that they run in.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "kernels/kernels.h"

namespace tfenv_core::kernels {

// The instruction sets that this build has and this CPU runs: "baseline" first, the best last.
TFENV_EXPORT std::vector<std::string> InstructionSets();

// For the whole process. An op that is running meanwhile may use both sets.
TFENV_EXPORT Status UseInstructionSet(std::string_view name);

TFENV_EXPORT const KernelTable& ActiveKernels();

inline const TypedKernels& KernelsFor(DType dtype) {
  return ActiveKernels().by_dtype[static_cast<int>(dtype)];
}

// For a scope, rounds to nearest and keeps subnormals, whatever another library has set on this
// thread. Otherwise a result would depend on which thread computed it.
class TFENV_EXPORT StandardFloatMode {
 public:
  StandardFloatMode();
  ~StandardFloatMode();
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace tfenv_core::kernels
