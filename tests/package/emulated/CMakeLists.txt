# The tests of the kernels and the step alone, for a cross compiler. See .ci/portability.
cmake_minimum_required(VERSION 3.25)
project(emulated LANGUAGES CXX)

add_subdirectory(../../.. liestack)

set(tests backend/backends_test.cpp stiefel/geometry_test.cpp step/step_test.cpp optim/blocks_test.cpp
  optim/lengths_test.cpp optim/update_rules_test.cpp nn/random/noise_test.cpp nn/rbm/rbm_test.cpp
  support/main.cpp)
list(TRANSFORM tests PREPEND ../../)
set(googletest /usr/src/googletest)
add_executable(step_tests ${tests} ${googletest}/googlemock/src/gmock-all.cc
                          ${googletest}/googletest/src/gtest-all.cc)
set_source_files_properties(${tests} PROPERTIES UNITY_GROUP tests)
set_target_properties(step_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(step_tests PRIVATE ../.. ../../../src ${googletest}/googlemock
  ${googletest}/googlemock/include ${googletest}/googletest ${googletest}/googletest/include)
target_link_libraries(step_tests PRIVATE liestack::liestack)
