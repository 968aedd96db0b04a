// Loads the plugin at argv[1], and prints what a file written through it holds underneath.
#include <stdio.h>

#include "tensorflow/c/c_api.h"
#include "tfenv/files.h"

int main(int argc, char** argv) {
  TF_Status* status = TF_NewStatus();
  TF_RegisterFilesystemPlugin(argc == 2 ? argv[1] : NULL, status);
  if (TF_GetCode(status) == TF_OK) tfenv_write_file_atomically("rot13:///a", "Hello", 5, 0, status);
  size_t length = 0;
  char* stored =
      TF_GetCode(status) == TF_OK ? tfenv_read_file("ram://rot13/a", &length, status) : NULL;
  puts(stored != NULL ? stored : TF_Message(status));
  const int code = (int)TF_GetCode(status);
  tfenv_free(stored);
  TF_DeleteStatus(status);
  return code;
}
