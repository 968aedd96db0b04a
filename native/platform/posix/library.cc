#include "platform/library.h"

#include <dlfcn.h>

namespace tfenv_core::platform {

Status OpenLibrary(const std::string& path, void** library) {
  *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (*library != nullptr) return {};
  const char* reason = dlerror();
  ErrorDetail detail;
  detail.code = Code::kNotFound;
  detail.message = std::string("load library: ") + (reason ? reason : "no reason given");
  detail.path = path;
  return Status(std::move(detail));
}

void* FindSymbol(void* library, const char* name) { return dlsym(library, name); }

bool IsGlobalSymbol(const char* name) { return dlsym(RTLD_DEFAULT, name) != nullptr; }

void MakeOwnSymbolsGlobal() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&MakeOwnSymbolsGlobal), &self) == 0) return;
  if (void* library = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) {
    dlclose(library);
  }
}

}  // namespace tfenv_core::platform
