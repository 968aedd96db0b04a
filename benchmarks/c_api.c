// The loops that c_api.py times. Each returns 0 on success.
#include <pthread.h>
#include <stdio.h>

#include "tensorflow/c/env.h"

static const char record[100] = "a record";

static void work(void* runs) { ++*(int*)runs; }

static void* bare_work(void* runs) {
  work(runs);
  return NULL;
}

int tfenv_threads(int count) {
  TF_ThreadOptions options;
  TF_DefaultThreadOptions(&options);
  int runs = 0;
  for (int i = 0; i < count; ++i) TF_JoinThread(TF_StartThread(&options, "worker", work, &runs));
  return runs != count;
}

int bare_threads(int count) {
  int runs = 0;
  for (int i = 0; i < count; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, bare_work, &runs) == 0) pthread_join(thread, NULL);
  }
  return runs != count;
}

int tfenv_appends(const char* path, int count) {
  TF_Status* status = TF_NewStatus();
  TF_WritableFileHandle* file = NULL;
  TF_NewWritableFile(path, &file, status);
  for (int i = 0; i < count && TF_GetCode(status) == TF_OK; ++i) {
    TF_AppendWritableFile(file, record, sizeof record, status);
  }
  TF_CloseWritableFile(file, status);
  const int failed = TF_GetCode(status) != TF_OK;
  TF_DeleteStatus(status);
  return failed;
}

int stdio_appends(const char* path, int count) {
  FILE* file = fopen(path, "wb");
  if (file == NULL) return 1;
  int written = 0;
  while (written < count && fwrite(record, sizeof record, 1, file) == 1) ++written;
  return fclose(file) != 0 || written != count;
}
