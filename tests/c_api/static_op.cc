// An op library in TensorFlow's own style: C++, registered by a static initialiser.
// "Tally" returns its input, and how often it has run with this `key`.
#include <atomic>
#include <string>

#include "tensorflow/c/experimental/next_pluggable_device/c_api.h"
#include "tensorflow/c/ops.h"
#include "tfenv/cleanup.h"
#include "tfenv/thread.h"
#include "tfenv/writable_file.h"

namespace {

using Count = std::atomic<int64_t>;

void* Create(TF_OpKernelConstruction* construction) {
  tfenv::Status status;
  char key[8] = {};
  TF_OpKernelConstruction_GetAttrString(construction, "key", key, sizeof key - 1, status.get());
  TF_OpKernelConstruction_Failure(construction, status.get());
  return new std::string(key);
}

void Compute(void* key, TF_OpKernelContext* context) {
  tfenv::Status status;
  void* count = nullptr;
  TF_LookupOrCreatePluginResource(
      context, "tallies", static_cast<std::string*>(key)->c_str(), &count,
      [](void*) -> void* { return new Count(0); }, nullptr,
      [](void* made) { delete static_cast<Count*>(made); }, status.get());
  status.ThrowIfError();

  TF_Tensor* input = nullptr;
  TF_GetInput(context, 0, &input, status.get());
  const tfenv::Cleanup free_input([&] { TF_DeleteTensor(input); });
  TF_SetOutput(context, 0, input, status.get());
  TF_Tensor* runs = TF_AllocateOutput(context, 1, TF_INT64, nullptr, 0, 8, status.get());
  status.ThrowIfError();
  *static_cast<int64_t*>(TF_TensorData(runs)) = ++*static_cast<Count*>(count);
  TF_DeleteTensor(runs);
}

bool Register() {
  tfenv::Status status;
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("Tally");
  TF_OpDefinitionBuilderAddInput(op, "x: T");
  TF_OpDefinitionBuilderAddOutput(op, "same: T");
  TF_OpDefinitionBuilderAddOutput(op, "runs: int64");
  TF_OpDefinitionBuilderAddAttr(op, "T: type");
  TF_OpDefinitionBuilderAddAttr(op, "key: string = 'all'");
  TF_OpDefinitionBuilderSetIsStateful(op, true);
  TF_RegisterOpDefinition(op, status.get());
  const auto destroy = [](void* key) { delete static_cast<std::string*>(key); };
  TF_RegisterKernelBuilder("Tally", TF_NewKernelBuilder("Tally", "CPU", Create, Compute, destroy),
                           status.get());
  return status.ok();
}

[[maybe_unused]] const bool is_registered = Register();

}  // namespace
