set(readme "${PROJECT_SOURCE_DIR}/README.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${readme}")
file(READ "${readme}" rest)
set(readme_code "")
while(rest MATCHES "```cpp\n([^`]*)```(.*)")
  string(APPEND readme_code "${CMAKE_MATCH_1}")
  set(rest "${CMAKE_MATCH_2}")
endwhile()
string(REPLACE "#include <liestack/liestack.h>\n" "" readme_code "${readme_code}")
configure_file(readme.cpp.in readme.cpp @ONLY)
liestack_add_test_program(readme "${CMAKE_CURRENT_BINARY_DIR}/readme.cpp")
add_test(NAME Readme.ItsCodeCompilesAndRuns COMMAND readme)

add_test(NAME Package.AnOutsideProjectTrainsThroughAMovedPrefix
  COMMAND "${CMAKE_COMMAND}" -DROUTE=package "-DBUILD=${PROJECT_BINARY_DIR}"
          "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/work" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/check_consumer.cmake")
set_tests_properties(Package.AnOutsideProjectTrainsThroughAMovedPrefix PROPERTIES LABELS package)

foreach(test IN ITEMS "old-abi;TheTestsLibrariesGetLibTorchsAbi" "unsolvable;AFailedSetUpSaysWhatToDo")
  list(GET test 0 case)
  list(GET test 1 name)
  add_test(NAME Package.${name}
    COMMAND "${CMAKE_COMMAND}" -DCASE=${case} "-DBUILD=${PROJECT_BINARY_DIR}"
            "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${case}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
            -P "${CMAKE_CURRENT_SOURCE_DIR}/check_configuration.cmake")
  set_tests_properties(Package.${name} PROPERTIES LABELS package)
endforeach()
