// Connects pools to kernels and contexts.
#ifndef TFENV_EAGER_H_
#define TFENV_EAGER_H_

#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/kernels.h"
#include "tfenv/threads.h"

// Borrows, until `compute` returns, the pool of the context that runs the kernel: a TFE_Context's,
// or that of Python's current tfenv.eager.Context.
TFENV_C_API tfenv_pool* tfenv_kernel_pool(TF_OpKernelContext* context);

// Contexts made with these options use `pool`, and keep its workers alive. NULL is the default one.
TFENV_C_API void tfenv_context_options_set_pool(TFE_ContextOptions* options, tfenv_pool* pool);

#endif  // TFENV_EAGER_H_
