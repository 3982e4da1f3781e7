# The C++ blocks of a page of the manual, in order.
function(liestack_code_of page result)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${page}")
  file(READ "${PROJECT_SOURCE_DIR}/${page}" rest)
  set(code "")
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND code "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  set(${result} "${code}" PARENT_SCOPE)
endfunction()

liestack_code_of(docs/tutorial.md tutorial_code)
file(CONFIGURE OUTPUT tutorial.cpp CONTENT "@tutorial_code@" @ONLY)
liestack_add_test_program(tutorial "${CMAKE_CURRENT_BINARY_DIR}/tutorial.cpp")

add_custom_target(reseeded-examples)
foreach(name IN ITEMS copy_task drop_in eigenvectors ica rbm sequences tutorial)
  get_target_property(source ${name} SOURCES)
  get_target_property(folder ${name} SOURCE_DIR)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}")
  liestack_add_test_program(reseeded_${name} ../support/reseeded.cpp "${source}")
  target_include_directories(reseeded_${name} PRIVATE ..)
  set_target_properties(reseeded_${name} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(reseeded-examples reseeded_${name})
endforeach()

liestack_code_of(README.md readme_code)
string(REPLACE "#include <liestack/liestack.h>\n" "" readme_code "${readme_code}")
configure_file(readme.cpp.in readme.cpp @ONLY)
liestack_add_test_program(readme "${CMAKE_CURRENT_BINARY_DIR}/readme.cpp")
add_test(NAME Readme.ItsCodeCompilesAndRuns COMMAND readme)

if(TARGET reference)
  add_test(NAME Reference.BuildsWithEveryHeaderParsed
    COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target reference)
  set_tests_properties(Reference.BuildsWithEveryHeaderParsed PROPERTIES LABELS package)
endif()

add_test(NAME Package.AnOutsideProjectTrainsThroughAMovedPrefix
  COMMAND "${CMAKE_COMMAND}" -DROUTE=package "-DBUILD=${PROJECT_BINARY_DIR}"
          "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/work" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/check_consumer.cmake")
set_tests_properties(Package.AnOutsideProjectTrainsThroughAMovedPrefix PROPERTIES LABELS package)

foreach(test IN ITEMS "old-abi;TheTestsLibrariesGetLibTorchsAbi" "unsolvable;AFailedSetUpSaysWhatToDo"
                      "windows;WindowsIsPointedToWsl")
  list(GET test 0 case)
  list(GET test 1 name)
  add_test(NAME Package.${name}
    COMMAND "${CMAKE_COMMAND}" -DCASE=${case} "-DBUILD=${PROJECT_BINARY_DIR}"
            "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${case}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
            -P "${CMAKE_CURRENT_SOURCE_DIR}/check_configuration.cmake")
  set_tests_properties(Package.${name} PROPERTIES LABELS package)
endforeach()
