# Defines the imported target tfenv::tfenv.
include("${CMAKE_CURRENT_LIST_DIR}/tfenv-targets.cmake")
