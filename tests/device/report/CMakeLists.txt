# The target gpu-report. The tests in C++ need the sources of GoogleTest, which are not downloaded.
find_path(LIESTACK_GOOGLETEST googlemock/src/gmock-all.cc
  HINTS ENV LIESTACK_GOOGLETEST "${PROJECT_SOURCE_DIR}/.deps" PATHS /usr/src PATH_SUFFIXES googletest)
if(LIESTACK_GOOGLETEST)
  add_executable(device_tests ../device_test.cpp ../stand_in.cpp
    "${LIESTACK_GOOGLETEST}/googlemock/src/gmock-all.cc" "${LIESTACK_GOOGLETEST}/googletest/src/gtest-all.cc")
  target_include_directories(device_tests PRIVATE ../.. "${PROJECT_SOURCE_DIR}/src")
  foreach(part IN ITEMS googlemock googletest)
    target_include_directories(device_tests SYSTEM PRIVATE
      "${LIESTACK_GOOGLETEST}/${part}" "${LIESTACK_GOOGLETEST}/${part}/include")
  endforeach()
  target_compile_options(device_tests PRIVATE -O0)
  target_link_libraries(device_tests PRIVATE liestack::liestack)
  set(program $<TARGET_FILE:device_tests>)
endif()

add_custom_target(gpu-report
  COMMAND "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python"
          "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/write.py"
          "${PROJECT_BINARY_DIR}/report.md" ${program}
  DEPENDS liestack_python $<TARGET_NAME_IF_EXISTS:device_tests> USES_TERMINAL VERBATIM)
