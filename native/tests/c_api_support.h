// What the tests of the C API share.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "tensorflow/c/eager/c_api_experimental.h"
#include "tfenv/error.h"
#include "tfenv/files.h"

namespace c_api_test {

// Every test case has one. It starts with an error, so a call that fails to clear it is caught.
struct WithStatus {
  WithStatus() { Spoil(); }

  void Spoil() { TF_SetStatus(status, TF_DATA_LOSS, "stale"); }

  // Whether the last call gave this code, and a message with these words.
  bool Gave(TF_Code code, const std::string& words = "") {
    const std::string message = owner.message();
    const bool matches = owner.code() == code && message.find(words) != std::string::npos;
    if (!matches) MESSAGE("the status is ", static_cast<int>(owner.code()), ": ", message);
    Spoil();
    return matches;
  }

  // A library with its own copy of the C++ runtime catches our exceptions, but cannot read them.
  bool GaveThrown(const char* what) {
    const bool is_readable = std::getenv("TFENV_TEST_PRIVATE_CXX_RUNTIME") == nullptr;
    return Gave(TSL_UNKNOWN, is_readable ? what : "uncaught C++ exception");
  }
  bool Ok() { return Gave(TF_OK); }
  bool RefusedNull() { return Gave(TF_INVALID_ARGUMENT, "must not be NULL"); }

  tfenv::Status owner;
  TF_Status* const status = owner.get();
};

using Strings = std::vector<std::string>;

inline Strings Drain(TF_StringStream* stream) {
  Strings items;
  for (const char* item; TF_StringStreamNext(stream, &item);) items.emplace_back(item);
  TF_StringStreamDone(stream);
  return items;
}

inline std::string Read(const std::string& path) {
  tfenv::Status status;
  size_t length = 0;
  const std::unique_ptr<char, void (*)(void*)> content(
      tfenv_read_file(path.c_str(), &length, status.get()), tfenv_free);
  status.ThrowIfError();
  return std::string(content.get(), length);
}

inline void Write(const std::string& path, const std::string& content) {
  tfenv::Status status;
  tfenv_write_file_atomically(path.c_str(), content.data(), content.size(), TFENV_ATOMIC_NO_SYNC,
                              status.get());
  status.ThrowIfError();
}

using Handle = std::shared_ptr<TFE_TensorHandle>;
using Floats = std::vector<float>;

template <typename T>
Handle HandleOf(TF_DataType type, const std::vector<int64_t>& dims, const std::vector<T>& values) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims.data(), static_cast<int>(dims.size()),
                                        values.size() * sizeof(T));
  std::copy(values.begin(), values.end(), static_cast<T*>(TF_TensorData(tensor)));
  Handle handle(TFE_NewTensorHandle(tensor, nullptr), TFE_DeleteTensorHandle);
  TF_DeleteTensor(tensor);
  return handle;
}

inline Handle Vector(const Floats& values) {
  return HandleOf(TF_FLOAT, {static_cast<int64_t>(values.size())}, values);
}

template <typename T = float>
std::vector<T> ValuesOf(const Handle& handle) {
  tfenv::Status status;
  const std::unique_ptr<TF_Tensor, void (*)(TF_Tensor*)> tensor(
      TFE_TensorHandleResolve(handle.get(), status.get()), TF_DeleteTensor);
  status.ThrowIfError();
  const T* first = static_cast<const T*>(TF_TensorData(tensor.get()));
  return std::vector<T>(first, first + TF_TensorElementCount(tensor.get()));
}

struct WithContext : WithStatus {
  WithContext() { NewContext(); }
  ~WithContext() {
    TFE_DeleteOp(op);
    TFE_DeleteContext(context);
    TFE_DeleteContextOptions(options);
  }

  // Takes the place of the last one, with `options` as they are now.
  void NewContext() {
    TFE_DeleteOp(op);
    op = nullptr;
    TFE_DeleteContext(context);
    context = TFE_NewContext(options, nullptr);
  }

  TFE_Op* NewOp(const char* name) {
    TFE_DeleteOp(op);
    op = TFE_NewOp(context, name, status);
    REQUIRE(Ok());
    return op;
  }

  // Runs the last op that was made. Its outcome is left in `status`.
  Handle Run(const std::vector<Handle>& inputs) {
    for (const Handle& input : inputs) TFE_OpAddInput(op, input.get(), nullptr);
    TFE_TensorHandle* output = nullptr;
    int count = 1;
    TFE_Execute(op, &output, &count, status);
    CHECK(count == (output ? 1 : 0));
    return Handle(output, TFE_DeleteTensorHandle);
  }

  Handle Run(const char* name, const std::vector<Handle>& inputs) {
    NewOp(name);
    return Run(inputs);
  }

  TFE_ContextOptions* const options = TFE_NewContextOptions();
  TFE_Context* context = nullptr;
  TFE_Op* op = nullptr;
};

}  // namespace c_api_test
