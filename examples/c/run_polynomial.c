// Loads the kernel of polynomial_kernel.c, and runs it and a built-in op, with no Python.
//
//   build/run_polynomial build/polynomial_kernel.so
#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/eager/c_api.h"

enum { COUNT = 100000 };

static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static void release(void* data, size_t length, void* argument) {
  (void)length, (void)argument;
  free(data);
}

static TFE_Op* new_op(TFE_Context* context, const char* name) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  check();
  return op;
}

// Frees the op and its input.
static TFE_TensorHandle* run(TFE_Op* op, TFE_TensorHandle* input) {
  TFE_OpAddInput(op, input, status);
  check();
  TFE_TensorHandle* output = NULL;
  int num_outputs = 1;
  TFE_Execute(op, &output, &num_outputs, status);
  check();
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(input);
  return output;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: run_polynomial PATH_OF_POLYNOMIAL_KERNEL\n", stderr);
    return 2;
  }
  status = TF_NewStatus();
  TF_DeleteLibraryHandle(TF_LoadLibrary(argv[1], status));
  check();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TFE_DeleteContextOptions(options);
  check();

  float* x = malloc(COUNT * sizeof *x);
  if (x == NULL) return 1;
  for (int i = 0; i < COUNT; ++i) x[i] = (float)(i % 4);
  const int64_t dims[] = {COUNT};
  TF_Tensor* input = TF_NewTensor(TF_FLOAT, dims, 1, x, COUNT * sizeof *x, release, NULL);
  TFE_TensorHandle* value = TFE_NewTensorHandle(input, status);
  check();
  TF_DeleteTensor(input);

  const float coefficients[] = {2, 0, 1};
  TFE_Op* polynomial = new_op(context, "Polynomial");
  TFE_OpSetAttrFloatList(polynomial, "coefficients", coefficients, 3);
  value = run(polynomial, value);
  value = run(new_op(context, "sum"), value);

  TF_Tensor* total = TFE_TensorHandleResolve(value, status);
  check();
  printf("%.0f\n", *(const float*)TF_TensorData(total));
  TF_DeleteTensor(total);
  TFE_DeleteTensorHandle(value);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}
