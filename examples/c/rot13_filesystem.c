// A filesystem plugin: rot13:///a/b is ram://rot13/a/b with its letters rotated by 13.
//
//   tfenv.load_filesystem_plugin("build/rot13_filesystem.so")
//   tfenv.write_file("rot13:///note", b"Hello")
//   tfenv.read_file("ram://rot13/note")  # b"Uryyb"
//
// It fills only the basic slots. Copying, globbing and deleting a tree come from the host.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"
#include "tfenv/files.h"

#define ROOT "ram://rot13"

// To keep the example short, running out of memory ends the program.
static void* allocate(size_t size) {
  void* memory = calloc(1, size > 0 ? size : 1);
  if (memory == NULL) abort();
  return memory;
}

static char* join(const char* first, const char* second) {
  const size_t size = strlen(first) + strlen(second) + 1;
  char* text = allocate(size);
  snprintf(text, size, "%s%s", first, second);
  return text;
}

static void rotate(char* text, size_t length) {
  for (size_t i = 0; i < length; ++i) {
    const int lower = text[i] | 0x20;
    if (lower >= 'a' && lower <= 'z') text[i] = (char)(text[i] + (lower < 'n' ? 13 : -13));
  }
}

// ---- Open files

static void reader_cleanup(TF_RandomAccessFile* file) { tfenv_reader_close(file->plugin_file); }

static int64_t reader_read(const TF_RandomAccessFile* file, uint64_t offset, size_t n, char* buffer,
                           TF_Status* status) {
  const int64_t count = tfenv_reader_read(file->plugin_file, offset, buffer, n, status);
  if (count < 0) return -1;
  rotate(buffer, (size_t)count);
  if ((size_t)count < n) TF_SetStatus(status, TF_OUT_OF_RANGE, "the file has ended");
  return count;
}

// Every append has been flushed, so there is nothing left to fail.
static void writer_cleanup(TF_WritableFile* file) { TF_CloseWritableFile(file->plugin_file, NULL); }

static void writer_append(const TF_WritableFile* file, const char* buffer, size_t n,
                          TF_Status* status) {
  char* rotated = memcpy(allocate(n), buffer, n);
  rotate(rotated, n);
  TF_AppendWritableFile(file->plugin_file, rotated, n, status);
  free(rotated);
  if (TF_GetCode(status) == TF_OK) TF_FlushWritableFile(file->plugin_file, status);
}

// ---- The filesystem. It has no state of its own, and gets paths such as "/a/b".

static void init(TF_Filesystem* self, TF_Status* status) {
  self->plugin_filesystem = ROOT;
  tfenv_recursively_create_dir(ROOT, status);
}

static void cleanup(TF_Filesystem* self) { self->plugin_filesystem = NULL; }

static char* stored_path(const TF_Filesystem* self, const char* path) {
  return join(self->plugin_filesystem, path);
}

static void open_reader(const TF_Filesystem* self, const char* path, TF_RandomAccessFile* file,
                        TF_Status* status) {
  char* stored = stored_path(self, path);
  file->plugin_file = tfenv_reader_open(stored, status);
  free(stored);
}

static void open_writer(const TF_Filesystem* self, const char* path, TF_WritableFile* file,
                        TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_WritableFileHandle* handle = NULL;
  TF_NewWritableFile(stored, &handle, status);
  file->plugin_file = handle;
  free(stored);
}

static void open_appender(const TF_Filesystem* self, const char* path, TF_WritableFile* file,
                          TF_Status* status) {
  char* stored = stored_path(self, path);
  file->plugin_file = tfenv_new_appendable_file(stored, status);
  free(stored);
}

static void create_dir(const TF_Filesystem* self, const char* path, TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_CreateDir(stored, status);
  free(stored);
}

static void delete_dir(const TF_Filesystem* self, const char* path, TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_DeleteDir(stored, status);
  free(stored);
}

static void delete_file(const TF_Filesystem* self, const char* path, TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_DeleteFile(stored, status);
  free(stored);
}

static void rename_file(const TF_Filesystem* self, const char* from, const char* to,
                        TF_Status* status) {
  char* source = stored_path(self, from);
  char* target = stored_path(self, to);
  tfenv_rename_file(source, target, true, status);
  free(source);
  free(target);
}

static void stat_path(const TF_Filesystem* self, const char* path, TF_FileStatistics* statistics,
                      TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_FileStat(stored, statistics, status);
  free(stored);
}

static int get_children(const TF_Filesystem* self, const char* path, char*** names,
                        TF_Status* status) {
  char* stored = stored_path(self, path);
  TF_StringStream* stream = TF_GetChildren(stored, status);
  free(stored);
  int count = 0;
  *names = NULL;
  for (const char* name; TF_StringStreamNext(stream, &name); ++count) {
    *names = realloc(*names, ((size_t)count + 1) * sizeof **names);
    if (*names == NULL) abort();
    (*names)[count] = join(name, "");
  }
  TF_StringStreamDone(stream);
  return TF_GetCode(status) == TF_OK ? count : -1;
}

// The host frees all of this with `plugin_memory_free`.
void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  info->plugin_memory_allocate = allocate;
  info->plugin_memory_free = free;
  info->num_schemes = 1;
  TF_FilesystemPluginOps* ops = info->ops = allocate(sizeof *ops);
  TF_SetFilesystemVersionMetadata(ops);
  ops->scheme = join("rot13", "");

  ops->random_access_file_ops = allocate(TF_RANDOM_ACCESS_FILE_OPS_SIZE);
  ops->random_access_file_ops->cleanup = reader_cleanup;
  ops->random_access_file_ops->read = reader_read;

  ops->writable_file_ops = allocate(TF_WRITABLE_FILE_OPS_SIZE);
  ops->writable_file_ops->cleanup = writer_cleanup;
  ops->writable_file_ops->append = writer_append;

  ops->filesystem_ops = allocate(TF_FILESYSTEM_OPS_SIZE);
  *ops->filesystem_ops = (TF_FilesystemOps){
      .init = init,
      .cleanup = cleanup,
      .new_random_access_file = open_reader,
      .new_writable_file = open_writer,
      .new_appendable_file = open_appender,
      .create_dir = create_dir,
      .delete_file = delete_file,
      .delete_dir = delete_dir,
      .rename_file = rename_file,
      .stat = stat_path,
      .get_children = get_children,
  };
}
