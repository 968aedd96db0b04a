# Any target of zig. The caller sets CMAKE_SYSTEM_NAME and CMAKE_SYSTEM_PROCESSOR, and names in
# ZIG_COMPILERS a folder of scripts that call zig for that target.
set(CMAKE_C_COMPILER "$ENV{ZIG_COMPILERS}/cc")
set(CMAKE_CXX_COMPILER "$ENV{ZIG_COMPILERS}/c++")
set(CMAKE_AR "$ENV{ZIG_COMPILERS}/ar" CACHE FILEPATH "")
set(CMAKE_RANLIB "$ENV{ZIG_COMPILERS}/ranlib" CACHE FILEPATH "")

# The first link for a target builds its C++ library, which takes minutes. So CMake's probes of the
# compiler must not link.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)

# CMake asks for Apple's tool, but only installing would call it.
set(CMAKE_INSTALL_NAME_TOOL false CACHE FILEPATH "")
