# Settings and helpers for a top-level build. None of them reaches a project that uses liestack.

option(LIESTACK_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

if(LIESTACK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O0 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

# A LibTorch with the old ABI needs it in the libraries below too, which do not link it.
string(APPEND CMAKE_CXX_FLAGS " ${LIESTACK_TORCH_ABI}")

include("${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake")

# After the libraries above, which are not ours to judge.
add_compile_options(-Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.]")
  add_compile_options(-Wno-restrict) # It sees an overlap in any "text" + std::string: GCC's bug 105329.
endif()

# GCC otherwise spends a fifth of its time collecting garbage among LibTorch's declarations.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>")

# LibTorch's headers are parsed once for the library, and once for the tests. Whatever uses them
# again needs the same flags. .ci/compile-alone finds the includes that they would hide.
set(LIESTACK_COMMON_HEADER "${CMAKE_CURRENT_LIST_DIR}/precompiled.h")

function(liestack_share_headers name owner)
  target_precompile_headers(${name} REUSE_FROM ${owner})
  target_compile_options(${name} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-error=invalid-pch>")
  liestack_compile_as_the_library(${name})
endfunction()

function(liestack_compile_as_the_library name)
  target_compile_options(${name} PRIVATE ${LIESTACK_LOOP_FLAGS} -fPIC)
  target_link_libraries(${name} PRIVATE liestack::liestack liestack_fmt)
endfunction()

# A program on top of liestack. Its sources compile as one, since LibTorch's headers cost more than
# any of them. The linker keeps the first copy of an inline function, so the library comes first:
# the program's copies may be less optimised.
function(liestack_add_executable name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_options(${name} PRIVATE
    "$<$<PLATFORM_ID:Linux>:LINKER:--whole-archive,$<TARGET_FILE:liestack>,--no-whole-archive>")
endfunction()

function(liestack_add_program name)
  liestack_add_executable(${name} ${ARGN})
  liestack_share_headers(${name} liestack)
endfunction()

# What is neither installed nor timed compiles without optimisation.
function(liestack_compile_as_a_test name)
  liestack_share_headers(${name} test_main)
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE GTest::gmock)
endfunction()

function(liestack_add_test_program name)
  liestack_add_executable(${name} ${ARGN})
  liestack_compile_as_a_test(${name})
endfunction()

set(LIESTACK_MNIST_DIR "${LIESTACK_DEPS_DIR}/mnist")
add_custom_target(mnist-data
  COMMAND "${CMAKE_COMMAND}" "-DDIRECTORY=${LIESTACK_MNIST_DIR}"
          -P "${CMAKE_CURRENT_LIST_DIR}/FetchMnist.cmake"
  VERBATIM)
