// An op and its kernel: evaluates a polynomial at each element, split over the op pool.
//
//   tfenv.load_op_library("build/polynomial_kernel.so")
//   tfenv.eager.execute("Polynomial", x, coefficients=[2, 0, 1])  # 2 * x**2 + 1
#include <stdlib.h>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"
#include "tfenv/eager.h"

enum { MAX_COEFFICIENTS = 32, MAX_RANK = 64, GRAIN = 16384 };

typedef struct {
  int32_t count;
  float coefficients[MAX_COEFFICIENTS];  // The highest power first.
} Polynomial;

typedef struct {
  const Polynomial* polynomial;
  const float* x;
  float* y;
} Job;

static void* create(TF_OpKernelConstruction* construction) {
  TF_Status* status = TF_NewStatus();
  Polynomial* polynomial = malloc(sizeof *polynomial);
  if (polynomial == NULL) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } else {
    int32_t unused;
    TF_OpKernelConstruction_GetAttrSize(construction, "coefficients", &polynomial->count, &unused,
                                        status);
    // Fails if there are more than we have room for.
    TF_OpKernelConstruction_GetAttrFloatList(construction, "coefficients", polynomial->coefficients,
                                             MAX_COEFFICIENTS, status);
  }
  if (TF_GetCode(status) != TF_OK) TF_OpKernelConstruction_Failure(construction, status);
  TF_DeleteStatus(status);
  return polynomial;
}

static void evaluate(int64_t start, int64_t stop, void* argument) {
  const Job* job = argument;
  for (int64_t i = start; i < stop; ++i) {
    float sum = job->polynomial->coefficients[0];
    for (int32_t k = 1; k < job->polynomial->count; ++k) {
      sum = sum * job->x[i] + job->polynomial->coefficients[k];
    }
    job->y[i] = sum;
  }
}

static void compute(void* polynomial, TF_OpKernelContext* context) {
  TF_Status* status = TF_NewStatus();
  TF_Tensor* x = NULL;
  TF_Tensor* y = NULL;
  TF_GetInput(context, 0, &x, status);
  if (x != NULL) {
    int64_t dims[MAX_RANK];
    for (int i = 0; i < TF_NumDims(x); ++i) dims[i] = TF_Dim(x, i);
    y = TF_AllocateOutput(context, 0, TF_FLOAT, dims, TF_NumDims(x), TF_TensorByteSize(x), status);
  }
  if (y != NULL) {
    Job job = {polynomial, TF_TensorData(x), TF_TensorData(y)};
    tfenv_pool_parallel_for(tfenv_kernel_pool(context), TF_TensorElementCount(x), GRAIN, evaluate,
                            &job, status);
  }
  if (TF_GetCode(status) != TF_OK) TF_OpKernelContext_Failure(context, status);
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteStatus(status);
}

// Whoever loads the library hears of a registration that fails.
void TF_InitKernel(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("Polynomial");
  TF_OpDefinitionBuilderAddInput(op, "x: T");
  TF_OpDefinitionBuilderAddOutput(op, "y: T");
  TF_OpDefinitionBuilderAddAttr(op, "T: {float, double}");
  TF_OpDefinitionBuilderAddAttr(op, "coefficients: list(float) >= 1");
  TF_RegisterOpDefinition(op, status);

  TF_KernelBuilder* kernel = TF_NewKernelBuilder("Polynomial", "CPU", create, compute, free);
  TF_KernelBuilder_TypeConstraint(kernel, "T", TF_FLOAT, status);
  TF_RegisterKernelBuilder("PolynomialFloat", kernel, status);
  TF_DeleteStatus(status);
}
