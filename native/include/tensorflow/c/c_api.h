// Statuses, tensors, and the loading of plugins. There are no graphs and no sessions.
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"

typedef struct TF_Library TF_Library;

// Borrowed text, which need not end in a NUL.
typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

// tfenv's version, such as "1.2.3". Static.
TFENV_C_API const char* TF_Version(void);

// Loads a library of ops and kernels, which registers them in static initialisers or in
// TF_InitKernel. Fails if one of its registrations does. Loading it again runs nothing, and gives
// the same outcome. Free the result with TF_DeleteLibraryHandle; the library stays loaded.
TFENV_C_API TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TFENV_C_API void TF_DeleteLibraryHandle(TF_Library* library);

// Loads a library that defines TF_InitPlugin, and registers all of its schemes or none.
TFENV_C_API void TF_RegisterFilesystemPlugin(const char* path, TF_Status* status);

#endif  // TENSORFLOW_C_C_API_H_
