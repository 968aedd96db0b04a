// Stands for a C extension in a Python process. The tests call it through ctypes.
#ifdef _WIN32
#include <process.h>
#include <windows.h>
#else
#include <pthread.h>
#endif

#include <string.h>

#include "tensorflow/c/eager/c_api_experimental.h"
#include "tfenv/files.h"
#include "tfenv/threads.h"

typedef void (*Callback)(void* argument);

typedef struct {
  Callback callback;
  int number;
#ifdef _WIN32
  uintptr_t bare;
#else
  pthread_t bare;
#endif
  TF_Thread* thread;
} Caller;

static void call(void* argument) {
  const Caller* caller = argument;
  caller->callback((void*)(intptr_t)caller->number);
}

#ifdef _WIN32
static unsigned __stdcall enter(void* caller) {
  call(caller);
  return 0;
}

static bool start_bare(Caller* caller) {
  caller->bare = _beginthreadex(NULL, 0, enter, caller, 0, NULL);
  return caller->bare != 0;
}

static void join_bare(Caller* caller) {
  WaitForSingleObject((HANDLE)caller->bare, INFINITE);
  CloseHandle((HANDLE)caller->bare);
}
#else
static void* enter(void* caller) {
  call(caller);
  return NULL;
}

static bool start_bare(Caller* caller) {
  return pthread_create(&caller->bare, NULL, enter, caller) == 0;
}
static void join_bare(Caller* caller) { pthread_join(caller->bare, NULL); }
#endif

// Calls `callback(1)` ... `callback(20)` on a thread each, of which the first `num_bare` are the
// OS's own. Returns how many started.
TF_CAPI_EXPORT int call_from_20_threads(Callback callback, int num_bare) {
  Caller callers[20];
  int started = 0;
  for (; started < 20; ++started) {
    Caller* caller = &callers[started];
    caller->callback = callback;
    caller->number = started + 1;
    caller->thread = started < num_bare ? NULL : TF_StartThread(NULL, "from-c", call, caller);
    if (started < num_bare ? !start_bare(caller) : caller->thread == NULL) break;
  }
  for (int i = 0; i < started; ++i) {
    if (i < num_bare) join_bare(&callers[i]);
    TF_JoinThread(callers[i].thread);
  }
  return started;
}

static int finish(TF_Status* status) {
  const int code = (int)TF_GetCode(status);
  TF_DeleteStatus(status);
  return code;
}

// Writes the content of `from` to `to`, backwards.
TF_CAPI_EXPORT int reverse_file(const char* from, const char* to) {
  TF_Status* status = TF_NewStatus();
  size_t length = 0;
  char* content = tfenv_read_file(from, &length, status);
  TF_WritableFileHandle* file = NULL;
  if (content != NULL) TF_NewWritableFile(to, &file, status);
  if (file != NULL) {
    while (length > 0) TF_AppendWritableFile(file, &content[--length], 1, status);
    TF_CloseWritableFile(file, status);
  }
  tfenv_free(content);
  return finish(status);
}

TF_CAPI_EXPORT int schedule_on_default_pool(Callback callback) {
  TF_Status* status = TF_NewStatus();
  tfenv_pool_schedule(tfenv_pool_default(status), callback, NULL, status);
  return finish(status);
}

// Runs an op on one double, in place.
TF_CAPI_EXPORT int run_op(const char* name, double* number) {
  TF_Status* status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  TF_Tensor* input = TF_AllocateTensor(TF_DOUBLE, NULL, 0, sizeof *number);
  memcpy(TF_TensorData(input), number, sizeof *number);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(input, status);
  TFE_Op* op = TFE_NewOp(context, name, status);
  TFE_OpAddInput(op, handle, status);
  TFE_TensorHandle* result = NULL;
  int num_outputs = 1;
  TFE_Execute(op, &result, &num_outputs, status);
  TF_Tensor* output = result != NULL ? TFE_TensorHandleResolve(result, status) : NULL;
  if (output != NULL) memcpy(number, TF_TensorData(output), sizeof *number);
  TF_DeleteTensor(output);
  TFE_DeleteTensorHandle(result);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(handle);
  TF_DeleteTensor(input);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  return finish(status);
}

// Makes the counter, and calls `while_alive` before it deletes it.
TF_CAPI_EXPORT int count_seven(const char* name, Callback while_alive) {
  TF_Status* status = TF_NewStatus();
  TFE_MonitoringCounter1* counter = TFE_MonitoringNewCounter1(name, status, "From C.", "colour");
  if (counter != NULL) {
    TFE_MonitoringCounterCellIncrementBy(TFE_MonitoringGetCellCounter1(counter, "red"), 7);
    while_alive(NULL);
  }
  TFE_MonitoringDeleteCounter1(counter);
  return finish(status);
}
