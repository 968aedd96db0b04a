#include "platform/pages.h"

#include <windows.h>

namespace tfenv_core::platform {

// Large pages need a privilege that ordinary users lack.
void* AllocatePages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void FreePages(void* pages, size_t) { VirtualFree(pages, 0, MEM_RELEASE); }

}  // namespace tfenv_core::platform
