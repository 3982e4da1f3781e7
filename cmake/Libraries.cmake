# The small libraries of the examples and tests: installed ones if they are found, else these
# versions. The library itself needs none of them.

include(FetchContent)

# -DLIESTACK_<name>_ARCHIVE=<file> takes the user's own archive in place of the pinned one.
function(liestack_declare_archive name url sha256)
  if(LIESTACK_${name}_ARCHIVE)
    FetchContent_Declare(${name} URL "${LIESTACK_${name}_ARCHIVE}" ${ARGN})
  else()
    FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} ${ARGN})
  endif()
endfunction()

macro(liestack_require package url sha256)
  # SOURCE_SUBDIR names no folder, so that the archive is only unpacked here.
  liestack_declare_archive(${package} ${url} ${sha256} SOURCE_SUBDIR unpack-only FIND_PACKAGE_ARGS ${ARGN})
  FetchContent_MakeAvailable(${package})
  string(TOLOWER ${package} lower_name)
  set(fetched_source "${${lower_name}_SOURCE_DIR}")
endmacro()

# Builds what the last liestack_require fetched, apart from our own targets and installation.
macro(liestack_build_fetched)
  if(fetched_source)
    add_subdirectory("${fetched_source}" "${${lower_name}_BINARY_DIR}" EXCLUDE_FROM_ALL SYSTEM)
  endif()
endmacro()

block(SCOPE_FOR VARIABLES)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # So that the variables below set the libraries' options.
  set(BUILD_SHARED_LIBS OFF)

  find_path(LIESTACK_FMT_INCLUDE_DIR fmt/format.h HINTS "${LIESTACK_TORCH_PREFIX}/include")
  if(NOT LIESTACK_FMT_INCLUDE_DIR)
    liestack_require(fmt https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
      8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
    set(LIESTACK_FMT_INCLUDE_DIR "${fetched_source}/include" CACHE PATH "" FORCE)
  endif()
  # As headers only, and LibTorch's own copy if it has one: nothing to link, and nothing to clash.
  add_library(liestack_fmt INTERFACE)
  target_include_directories(liestack_fmt SYSTEM INTERFACE "${LIESTACK_FMT_INCLUDE_DIR}")
  target_compile_definitions(liestack_fmt INTERFACE FMT_HEADER_ONLY=1)

  liestack_require(CLI11 https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da 2.1)
  liestack_build_fetched()

  liestack_require(nlohmann_json https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187 3.11)
  liestack_build_fetched()

  # Installed copies of these two have the new ABI.
  if(LIESTACK_TORCH_ABI)
    set(CMAKE_DISABLE_FIND_PACKAGE_GTest ON)
    set(CMAKE_DISABLE_FIND_PACKAGE_benchmark ON)
  endif()

  # A system's GoogleTest may lack GoogleMock. Debian's then has the sources of both.
  find_path(gmock_headers gmock/gmock.h HINTS ${GTest_ROOT} ENV GTest_ROOT PATH_SUFFIXES include NO_CACHE)
  if(NOT gmock_headers)
    set(CMAKE_DISABLE_FIND_PACKAGE_GTest ON)
    if(EXISTS /usr/src/googletest/googlemock AND NOT LIESTACK_GTest_ARCHIVE)
      set(FETCHCONTENT_SOURCE_DIR_GTEST /usr/src/googletest)
    endif()
  endif()

  liestack_require(GTest https://github.com/google/googletest/archive/refs/tags/v1.18.0.tar.gz
    6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5 1.12 CONFIG)
  liestack_build_fetched()

  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_WERROR OFF)
  liestack_require(benchmark https://github.com/google/benchmark/archive/v1.9.5.tar.gz
    9631341c82bac4a288bef951f8b26b41f69021794184ece969f8473977eaa340 1.7)
  liestack_build_fetched()

  # The builds of zlib and libpng do not nest in another project, and their sources need no set-up.
  liestack_require(ZLIB https://gnupg.org/ftp/gcrypt/zlib/zlib-1.3.2.tar.gz
    bb329a0a2cd0274d05519d61c667c062e06990d72e125ee2dfa8de64f0119d16)
  if(fetched_source)
    file(GLOB sources "${fetched_source}/*.c")
    add_library(zlib STATIC ${sources})
    target_compile_definitions(zlib PUBLIC HAVE_UNISTD_H Z_HAVE_UNISTD_H)
    target_include_directories(zlib SYSTEM PUBLIC "${fetched_source}")
    add_library(ZLIB::ZLIB ALIAS zlib)
  endif()

  liestack_require(PNG https://downloads.sourceforge.net/project/libpng/libpng16/1.6.59/libpng-1.6.59.tar.gz
    86a3e4b501f7f50e392c4e456ea158893e9a595b1c63eb88c7bb9f6cf8772dad 1.6)
  if(fetched_source)
    file(GLOB sources "${fetched_source}/png*.c")
    list(FILTER sources EXCLUDE REGEX "pngtest.c$")
    configure_file("${fetched_source}/scripts/pnglibconf.h.prebuilt" png/pnglibconf.h COPYONLY)
    add_library(png STATIC ${sources})
    target_compile_definitions(png PRIVATE PNG_ARM_NEON_OPT=0)
    target_include_directories(png SYSTEM PUBLIC "${fetched_source}" "${PROJECT_BINARY_DIR}/png")
    target_link_libraries(png PUBLIC ZLIB::ZLIB)
    add_library(PNG::PNG ALIAS png)
  endif()
endblock()

if(TARGET zlib OR TARGET png)
  enable_language(C)
endif()

# LibTorch holds Gloo's code but, from conda-forge, not its headers. Only the gloo folder is linked
# in, because all of /usr/include would clash with a conda compiler's own system headers.
find_path(LIESTACK_GLOO_INCLUDE_DIR gloo/config.h HINTS "${LIESTACK_TORCH_PREFIX}/include" PATHS /usr/include)
if(LIESTACK_GLOO_INCLUDE_DIR)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/gloo-headers")
  file(CREATE_LINK "${LIESTACK_GLOO_INCLUDE_DIR}/gloo" "${PROJECT_BINARY_DIR}/gloo-headers/gloo" SYMBOLIC)
  add_library(liestack_gloo INTERFACE)
  target_include_directories(liestack_gloo SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/gloo-headers")
  target_compile_definitions(liestack_gloo INTERFACE USE_C10D_GLOO LIESTACK_WITH_GLOO)
else()
  message(STATUS "Gloo's headers were not found (Debian: libgloo-dev), so mnist runs as one process only")
endif()
