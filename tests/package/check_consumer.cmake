# cmake -DROUTE=package|fetch|subdirectory -DBUILD=<our build> -DWORK=<scratch> -DCOMPILER=<c++>
#       [-DSHARED=ON] -P check_consumer.cmake
#
# Builds and trains an outside project. For "package", liestack is installed and then moved.
cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${WORK}" OUTPUT_VARIABLE output
                  ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE "${WORK}")
file(MAKE_DIRECTORY "${WORK}")
load_cache("${BUILD}" READ_WITH_PREFIX "" Torch_DIR)
cmake_path(SET torch_prefix NORMALIZE "${Torch_DIR}/../../..")
cmake_path(SET location NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")

if(ROUTE STREQUAL "package")
  set(location "${WORK}/moved")
  set(torch_prefix "") # The package knows where its LibTorch is.
  run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${WORK}/installed")
  file(RENAME "${WORK}/installed" "${location}")
  run("${location}/bin/mnist" --help)
endif()

run("${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/consumer" -B build "-DROUTE=${ROUTE}"
    "-DLIESTACK=${location}" "-DCMAKE_PREFIX_PATH=${torch_prefix}" "-DCMAKE_CXX_COMPILER=${COMPILER}"
    "-DBUILD_SHARED_LIBS=${SHARED}" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON)
file(STRINGS "${WORK}/build/compile_commands.json" command REGEX "\"command\".*drop_in[.]cpp")
if(NOT command OR command MATCHES " -(W|O|f|DFMT)")
  message(FATAL_ERROR "The consumer got flags from liestack: ${command}")
endif()

run("${CMAKE_COMMAND}" --build build --parallel 2)
run("${WORK}/build/consumer")
if(NOT output MATCHES "accuracy (1|0[.]9)")
  message(FATAL_ERROR "The consumer did not learn.")
endif()
