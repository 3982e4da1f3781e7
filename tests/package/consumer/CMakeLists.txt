# Someone else's project. ROUTE is package, fetch or subdirectory; LIESTACK is where liestack is.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(ROUTE STREQUAL "package")
  find_package(liestack 0.1 REQUIRED PATHS "${LIESTACK}")
elseif(ROUTE STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(liestack GIT_REPOSITORY "file://${LIESTACK}" GIT_TAG HEAD)
  FetchContent_MakeAvailable(liestack)
else()
  add_subdirectory("${LIESTACK}" liestack)
endif()

add_executable(consumer "${CMAKE_CURRENT_SOURCE_DIR}/../../../examples/drop_in.cpp")
target_link_libraries(consumer PRIVATE liestack::liestack)

foreach(target IN ITEMS mnist unit_tests mnist-data fmt::fmt)
  if(TARGET ${target})
    message(FATAL_ERROR "liestack gave its user the target ${target}")
  endif()
endforeach()
