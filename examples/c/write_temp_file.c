// Writes a file in the first temp directory, on a named thread, and prints its path.
// It uses nothing but TensorFlow's API.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/env.h"

static void check(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static void write_greeting(void* path) {
  const char* text = "Hello from C.\n";
  TF_Status* status = TF_NewStatus();
  TF_WritableFileHandle* file = NULL;
  TF_NewWritableFile(path, &file, status);
  check(status);
  TF_AppendWritableFile(file, text, strlen(text), status);
  check(status);
  TF_SyncWritableFile(file, status);
  check(status);
  TF_CloseWritableFile(file, status);
  check(status);
  TF_DeleteStatus(status);
}

int main(void) {
  TF_StringStream* directories = TF_GetLocalTempDirectories();
  const char* directory = NULL;
  if (!TF_StringStreamNext(directories, &directory)) {
    fputs("there is no usable temp directory\n", stderr);
    return 1;
  }
  // The directory ends in a separator.
  const size_t size = strlen(directory) + 64;
  char* path = malloc(size);
  if (path == NULL) return 1;
  snprintf(path, size, "%shello-%.0f.txt", directory, (double)TF_NowMicros());
  TF_StringStreamDone(directories);

  TF_ThreadOptions options;
  TF_DefaultThreadOptions(&options);
  TF_Thread* thread = TF_StartThread(&options, "greeter", write_greeting, path);
  if (thread == NULL) return 1;
  TF_JoinThread(thread);
  puts(path);
  free(path);
  return 0;
}
