cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT SKBUILD)
  set(is_development ON)
  include(cmake/Provision.cmake) # Before project(), because it may bring the compiler.
else()
  set(is_development OFF)
endif()

project(liestack VERSION 0.3.0 LANGUAGES CXX)

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  include(cmake/PythonTorch.cmake)
endif()
find_package(Torch 2.5 REQUIRED GLOBAL)

if(is_development)
  include(cmake/Development.cmake)
endif()

add_subdirectory(src)
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(src/python)
endif()

if(is_development)
  target_precompile_headers(liestack PRIVATE "${LIESTACK_COMMON_HEADER}")
  enable_testing()
  include(cmake/Reference.cmake)
  add_subdirectory(examples)
  add_subdirectory(tests)
  include(cmake/Install.cmake)
endif()
