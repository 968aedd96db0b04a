#pragma once

#include <cstddef>

namespace tfenv_core::platform {

// Memory straight from the OS, on huge pages where it grants them unasked. Null if it refuses.
void* AllocatePages(size_t bytes);
void FreePages(void* pages, size_t bytes);

}  // namespace tfenv_core::platform
