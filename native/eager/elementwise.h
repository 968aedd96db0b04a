// What makes an op elementwise, for code that runs several in one pass.
#pragma once

#include "eager/op.h"

namespace tfenv_core {

// Which dtype an op computes in, given the promoted dtype of its inputs.
enum class Typing {
  kSame,
  kFloating,      // Integers become the smallest float that holds them.
  kTrueDivision,  // Integers become float64.
  kPredicate,     // The same dtype, with a bool result.
  kLogical,       // Everything becomes bool.
  kSelection,     // The first input becomes bool, and takes no part in promotion.
};

struct ElementwiseRule {
  kernels::Elementwise kernel;
  Typing typing;
  int cost;  // Per element, in additions.
};

inline constexpr size_t kMaxElementwiseInputs = 3;

// Read the inputs as these dtypes, and the kernel gives exactly the op's result.
struct ElementwisePlan {
  kernels::BlockKernel kernel;
  DType inputs[kMaxElementwiseInputs];
  DType output;
};

// For an op with an `elementwise` rule, and one dtype per input.
TFENV_EXPORT Status PlanElementwise(const OpDef& op, const DType* inputs, ElementwisePlan* plan);

}  // namespace tfenv_core
