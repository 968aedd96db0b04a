#include "platform/pages.h"

#include <sys/mman.h>

namespace tfenv_core::platform {

void* AllocatePages(size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#if defined(MADV_HUGEPAGE)
  // Only a hint: one fault per 2 MiB instead of one per page.
  madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

void FreePages(void* pages, size_t bytes) { munmap(pages, bytes); }

}  // namespace tfenv_core::platform
