#include <cstring>

#include "tests/c_api_support.h"
#include "tfenv/thread.h"

namespace c_api_test {
namespace {

void CountCall(void*, size_t, void* calls) { ++*static_cast<int*>(calls); }

TEST_CASE_FIXTURE(WithContext,
                  "c_api: a wrapped buffer is shared, and given back after its last use") {
  float data[] = {1, 2, 3, 4, 5, 6};
  const int64_t dims[] = {2, 3};
  int calls = 0;
  TF_Tensor* tensor = TF_NewTensor(TF_FLOAT, dims, 2, data, sizeof data, CountCall, &calls);
  CHECK((TF_TensorData(tensor) == data && TF_TensorType(tensor) == TF_FLOAT));
  CHECK((TF_NumDims(tensor) == 2 && TF_Dim(tensor, 1) == 3 && TF_Dim(tensor, 2) == -1));
  CHECK((TF_TensorByteSize(tensor) == 24 && TF_TensorElementCount(tensor) == 6));
  Handle view = Run("matrix_transpose",
                    {Handle(TFE_NewTensorHandle(tensor, status), TFE_DeleteTensorHandle)});
  TF_DeleteTensor(tensor);
  CHECK(ValuesOf(view) == Floats{1, 4, 2, 5, 3, 6});
  CHECK(calls == 0);
  view.reset();
  CHECK(calls == 1);
}

TEST_CASE("c_api: a tensor that cannot be made gives its buffer back") {
  alignas(8) char data[17] = {};
  const int64_t two = 2, negative = -1, huge[] = {INT64_MAX, 2};
  int calls = 0;
  CHECK(!TF_NewTensor(TF_DOUBLE, &two, 1, data, 15, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_DOUBLE, &negative, 1, data, 16, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_DOUBLE, huge, 2, data, 16, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_DOUBLE, nullptr, 1, data, 16, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_DOUBLE, &two, -1, data, 16, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_DOUBLE, &two, 1, nullptr, 16, CountCall, &calls));
  CHECK(!TF_NewTensor(TF_HALF, &two, 1, data, 16, CountCall, &calls));
  CHECK(calls == 7);
  CHECK(!TF_AllocateTensor(TF_DOUBLE, &two, 1, 15));
  CHECK(!TF_AllocateTensor(TF_UINT8, &two, 1, SIZE_MAX));

  data[1] = 9;
  TF_Tensor* realigned = TF_NewTensor(TF_INT64, &two, 1, data + 1, 16, CountCall, &calls);
  CHECK((calls == 8 && std::memcmp(TF_TensorData(realigned), data + 1, 16) == 0));
  TF_DeleteTensor(realigned);
  TF_Tensor* roomy = TF_AllocateTensor(TF_INT32, &two, 1, 1001);
  std::memset(TF_TensorData(roomy), 0, 1001);
  CHECK(TF_TensorByteSize(roomy) == 8);
  TF_DeleteTensor(roomy);
  CHECK((TF_DataTypeSize(TF_HALF) == 2 && TF_DataTypeSize(TF_COMPLEX128) == 16 &&
         TF_DataTypeSize(TF_UINT64) == 8 && TF_DataTypeSize(TF_STRING) == 0));
}

TEST_CASE_FIXTURE(WithContext, "c_api: built-in ops run by their own names and by TensorFlow's") {
  const Handle m = HandleOf(TF_FLOAT, {2, 2}, Floats{1, 2, 3, 4});
  CHECK(ValuesOf(Run("add", {m, Vector({10, 20})})) == Floats{11, 22, 13, 24});
  TFE_OpSetAttrInt(NewOp("sum"), "axis", 0);
  CHECK(ValuesOf(Run({m})) == Floats{4, 6});
  CHECK(ValuesOf(Run({Vector({5, 6})})) == Floats{11});

  TFE_OpSetAttrType(NewOp("MatMul"), "T", TF_FLOAT);
  TFE_OpSetAttrBool(op, "transpose_a", 1);
  TFE_OpSetAttrBool(op, "transpose_b", 0);
  CHECK((TFE_OpSetDevice(op, "CPU:0", status), Ok()));
  const Handle product = Run({m, m});
  CHECK(ValuesOf(product) == Floats{10, 14, 14, 20});
  CHECK((TFE_TensorHandleNumDims(product.get(), status) == 2 &&
         TFE_TensorHandleDim(product.get(), 1, status) == 2));
  CHECK((TFE_TensorHandleNumElements(product.get(), status) == 4 &&
         TFE_TensorHandleDataType(product.get()) == TF_FLOAT));
  CHECK(std::strstr(TFE_TensorHandleDeviceName(product.get(), status), "CPU:0") != nullptr);

  TFE_OpReset(op, "Neg", nullptr, status);
  CHECK(std::string(TFE_OpGetName(op, status)) == "Neg");
  const Handle same(TFE_TensorHandleCopySharingTensor(m.get(), status), TFE_DeleteTensorHandle);
  CHECK(ValuesOf(Run({same})) == Floats{-1, -2, -3, -4});
}

TEST_CASE_FIXTURE(WithContext, "c_api: a bad call of an op gives a status") {
  const Handle x = Vector({1, 2});
  CHECK((!TFE_NewOp(context, "Nothing", status) && Gave(TF_NOT_FOUND, "'Nothing'")));
  CHECK((!Run("add", {x}) && Gave(TF_INVALID_ARGUMENT, "2 input")));
  CHECK((!Run("add", {x, Vector({1, 2, 3})}) && Gave(TF_INVALID_ARGUMENT, "add")));
  CHECK((TFE_OpSetDevice(op, "GPU:0", status), Gave(TF_INVALID_ARGUMENT, "GPU:0")));
  TFE_OpSetAttrType(NewOp("Neg"), "T", TF_INT32);
  CHECK((!Run({x}) && Gave(TF_INVALID_ARGUMENT, "T is int32")));
  TFE_OpSetAttrInt(NewOp("Neg"), "colour", 1);
  CHECK((!Run({x}) && Gave(TF_INVALID_ARGUMENT, "colour")));
  TFE_OpSetAttrIntList(NewOp("sum"), "axis", nullptr, 1);
  CHECK((!Run({x}) && RefusedNull()));
  TFE_OpSetAttrType(NewOp("sum"), "dtype", TF_HALF);
  CHECK((!Run({x}) && Gave(TF_UNIMPLEMENTED, "half")));

  TFE_TensorHandle* output = nullptr;
  int room = 0;
  CHECK(
      (TFE_Execute(NewOp("abs"), &output, &room, status), Gave(TF_INVALID_ARGUMENT, "room for 0")));
  CHECK((TFE_Execute(op, &output, nullptr, status), RefusedNull()));
  CHECK((TFE_Execute(nullptr, &output, &room, status), RefusedNull()));
  CHECK((TFE_OpAddInput(op, nullptr, status), RefusedNull()));
  CHECK((TFE_OpAddInputList(op, &output, -1, status), Gave(TF_INVALID_ARGUMENT, "negative")));
  CHECK((TFE_ExecutorWaitForAllPendingNodes(nullptr, status), RefusedNull()));
  CHECK((!TFE_NewContext(nullptr, status) && RefusedNull()));
  CHECK((!TFE_NewOp(nullptr, "add", status) && RefusedNull()));
  CHECK((!TFE_NewOp(context, nullptr, status) && RefusedNull()));
  CHECK((!TFE_NewTensorHandle(nullptr, status) && RefusedNull()));
  CHECK((!TFE_TensorHandleResolve(nullptr, status) && RefusedNull()));
  CHECK((TFE_TensorHandleNumDims(nullptr, status) == -1 && RefusedNull()));
  CHECK((TFE_TensorHandleDim(x.get(), 1, status) == -1 && Gave(TF_OUT_OF_RANGE)));
  CHECK(!TFE_NewExecutor(true, false, -1));
}

TEST_CASE_FIXTURE(WithContext, "c_api: each thread has its executor, which keeps the first error") {
  const auto is_async_here = [&] {
    TFE_Executor* current = TFE_ContextGetExecutorForThread(context);
    const bool is_async = TFE_ExecutorIsAsync(current);
    TFE_DeleteExecutor(current);
    return is_async;
  };
  TFE_Executor* executor = TFE_NewExecutor(true, false, 4);
  TFE_ContextSetExecutorForThread(context, executor);
  bool is_async_elsewhere = true;
  tfenv::Thread("other", [&] { is_async_elsewhere = is_async_here(); }).Join();
  CHECK((is_async_here() && !is_async_elsewhere));

  Handle sum = Vector({0});
  for (int i = 0; i < 100; ++i) sum = Run("AddV2", {sum, Vector({1})});
  const Handle bad = Run("take", {sum, HandleOf<int64_t>(TF_INT64, {1}, {5})});
  CHECK(Ok());
  CHECK((TFE_ExecutorWaitForAllPendingNodes(executor, status), owner.code() != TF_OK));
  CHECK_THROWS_AS(ValuesOf(bad), tfenv::Error);
  CHECK(ValuesOf(sum) == Floats{100});
  TFE_ExecutorClearError(executor);
  CHECK((TFE_ExecutorWaitForAllPendingNodes(executor, status), Ok()));
  TFE_DeleteExecutor(executor);
  TFE_ContextSetExecutorForThread(context, nullptr);
  CHECK(!is_async_here());

  TFE_ContextOptionsSetAsync(options, 1);
  NewContext();
  CHECK(is_async_here());
  const Handle outlives_context = Run("Square", {sum});
  NewContext();
  CHECK(ValuesOf(outlives_context) == Floats{10'000});
}

}  // namespace
}  // namespace c_api_test
