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
string(APPEND CMAKE_CXX_FLAGS " ${TORCH_CXX_FLAGS}")

include("${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake")

# After the libraries above, which are not ours to judge.
add_compile_options(-Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)

# A program on top of liestack. Its sources compile as one, since LibTorch's headers cost more than
# any of them.
function(liestack_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE liestack::liestack liestack_fmt)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# One that is neither installed nor timed, and so compiles without optimisation. The linker then
# gives the library's inline functions these slow copies too.
function(liestack_add_test_program name)
  liestack_add_program(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
endfunction()

set(LIESTACK_MNIST_DIR "${LIESTACK_DEPS_DIR}/mnist")
add_custom_target(mnist-data
  COMMAND "${CMAKE_COMMAND}" "-DDIRECTORY=${LIESTACK_MNIST_DIR}"
          -P "${CMAKE_CURRENT_LIST_DIR}/FetchMnist.cmake"
  VERBATIM)
