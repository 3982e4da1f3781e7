cmake_minimum_required(VERSION 3.25)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(cmake/Provision.cmake) # Before project(), because it may bring the compiler.
endif()

project(liestack VERSION 0.1.0 LANGUAGES CXX)

find_package(Torch 2.5 REQUIRED GLOBAL)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Development.cmake)
endif()

add_subdirectory(src)

if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  include(cmake/Install.cmake)
endif()
