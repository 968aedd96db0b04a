// A filesystem plugin whose second scheme has no `init`, and an op library with a bad definition.
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

static void init(TF_Filesystem* self, TF_Status* status) { (void)self, (void)status; }
static void cleanup(TF_Filesystem* self) { (void)self; }

void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  info->plugin_memory_allocate = malloc;
  info->plugin_memory_free = free;
  info->num_schemes = 2;
  info->ops = calloc(2, sizeof *info->ops);
  for (int i = 0; i < 2; ++i) {
    TF_SetFilesystemVersionMetadata(&info->ops[i]);
    info->ops[i].scheme = memcpy(malloc(6), i == 0 ? "sound" : "shaky", 6);
    info->ops[i].filesystem_ops = calloc(1, TF_FILESYSTEM_OPS_SIZE);
    info->ops[i].filesystem_ops->cleanup = cleanup;
  }
  info->ops[0].filesystem_ops->init = init;
}

void TF_InitKernel(void) {
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("Misspelt");
  TF_OpDefinitionBuilderAddInput(op, "x: flaot");
  TF_RegisterOpDefinition(op, NULL);
}
