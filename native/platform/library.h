// Shared libraries. None is ever unloaded, since it may have registered callbacks.
#pragma once

#include <string>

#include "base/status.h"

namespace tfenv_core::platform {

// Binds every symbol now. kNotFound, with the loader's words, whatever the cause.
Status OpenLibrary(const std::string& path, void** library);

// Null if there is none. Where the OS can, it also looks in the libraries that `library` needs.
void* FindSymbol(void* library, const char* name);

// Whether a library that is linked to nothing would find this symbol.
bool IsGlobalSymbol(const char* name);

// Lets such a library find tfenv's symbols, which Python has loaded for its extension alone.
void MakeOwnSymbolsGlobal();

}  // namespace tfenv_core::platform
