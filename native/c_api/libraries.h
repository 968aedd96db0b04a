// Loads the two kinds of plugin, for C and for Python.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace tfenv_core::c_api {

// Gives the schemes that the library registered.
TFENV_EXPORT Status LoadFileSystemPlugin(const std::string& path,
                                         std::vector<std::string>* schemes);

// Gives the ops that the library defined when it was first loaded.
TFENV_EXPORT Status LoadOpLibrary(const std::string& path, std::vector<std::string>* ops);

// Tells the LoadOpLibrary that this thread is in, if any, of a registration. `op` is empty for a
// kernel's.
void NoteRegistration(const std::string& op, const Status& status);

}  // namespace tfenv_core::c_api
