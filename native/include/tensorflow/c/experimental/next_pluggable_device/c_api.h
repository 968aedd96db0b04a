// State that kernels share by name. It belongs to the TFE_Context, and is destroyed with it; ops
// that Python runs share one set, which lasts as long as the process.
#ifndef TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_
#define TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_

#include "tensorflow/c/kernels.h"

// Sets `resource` to the one of that name, which `create(argument)` makes if there is none: once,
// however many threads ask. It is borrowed. If `create` returns NULL the call fails and sets
// `resource` to NULL. `destroy` may be NULL.
TFENV_C_API void TF_LookupOrCreatePluginResource(TF_OpKernelContext* context, const char* container,
                                                 const char* name, void** resource,
                                                 void* (*create)(void*), void* argument,
                                                 void (*destroy)(void*), TF_Status* status);

// Hands over `resource`. TF_ALREADY_EXISTS if the name is taken; on any failure it is destroyed.
TFENV_C_API void TF_CreatePluginResource(TF_OpKernelContext* context, const char* container,
                                         const char* name, void* resource, void (*destroy)(void*),
                                         TF_Status* status);

#endif  // TENSORFLOW_C_EXPERIMENTAL_NEXT_PLUGGABLE_DEVICE_C_API_H_
