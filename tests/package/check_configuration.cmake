# cmake -DCASE=old-abi|unsolvable|windows -DBUILD=<our build> -DWORK=<scratch> -DCOMPILER=<c++>
#       -P check_configuration.cmake
#
# Configures the project among stand-ins for what this machine does not have.
cmake_minimum_required(VERSION 3.25)

file(REMOVE_RECURSE "${WORK}")
load_cache("${BUILD}" READ_WITH_PREFIX "" Torch_DIR)
cmake_path(SET source NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")

if(CASE STREQUAL "old-abi")
  set(flag -D_GLIBCXX_USE_CXX11_ABI=0)
  set(torch "${WORK}/torch/share/cmake/Torch")
  file(WRITE "${torch}/TorchConfig.cmake" "set(TORCH_CXX_FLAGS \"${flag}\")\n")
  foreach(part IN ITEMS include lib)
    file(CREATE_LINK "${Torch_DIR}/../../../${part}" "${WORK}/torch/${part}" SYMBOLIC)
  endforeach()
  file(COPY "${Torch_DIR}/TorchConfigVersion.cmake" DESTINATION "${torch}")
  foreach(library IN ITEMS "GTest;gmock" "benchmark;benchmark")
    list(GET library 0 package)
    list(GET library 1 target)
    file(WRITE "${WORK}/${package}/${target}_stand_in.cpp" "")
    file(WRITE "${WORK}/${package}/CMakeLists.txt"
         "add_library(${target} ${target}_stand_in.cpp)\nadd_library(${package}::${target} ALIAS ${target})\n")
    execute_process(COMMAND "${CMAKE_COMMAND}" -E tar cf ${package}.tar ${package} WORKING_DIRECTORY "${WORK}")
    list(APPEND archives "-DLIESTACK_${package}_ARCHIVE=${WORK}/${package}.tar")
  endforeach()
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${source}" -B "${WORK}/build" "-DTorch_ROOT=${torch}" ${archives}
            "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_PREFIX_PATH=${Torch_DIR}/../../.."
    COMMAND_ERROR_IS_FATAL ANY)
  file(STRINGS "${WORK}/build/compile_commands.json" commands REGEX "\"command\".*${flag}.*_stand_in")
  list(LENGTH commands count)
  if(NOT count EQUAL 2)
    message(FATAL_ERROR "${count} of GoogleTest and Benchmark are built with LibTorch's ABI.")
  endif()
elseif(CASE STREQUAL "windows")
  file(WRITE "${WORK}/CMakeLists.txt" "cmake_minimum_required(VERSION 3.25)\nproject(user NONE)\nset(WIN32 ON)\n"
                                      "add_subdirectory(\"${source}\" liestack)\n")
  execute_process(COMMAND "${CMAKE_COMMAND}" -S "${WORK}" -B "${WORK}/build" ERROR_VARIABLE error)
  if(NOT error MATCHES "WSL")
    message(FATAL_ERROR "Windows is not pointed to WSL: ${error}")
  endif()
else()
  file(COPY "${source}/CMakeLists.txt" "${source}/cmake" "${source}/environment.yml" DESTINATION "${WORK}")
  file(WRITE "${WORK}/bin/micromamba" "#!/bin/sh\nexit 1\n")
  file(CHMOD "${WORK}/bin/micromamba" PERMISSIONS OWNER_READ OWNER_EXECUTE)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "PATH=${WORK}/bin" --unset=CMAKE_PREFIX_PATH --unset=Torch_ROOT
            --unset=Torch_DIR "${CMAKE_COMMAND}" -S "${WORK}" -B "${WORK}/build"
    ERROR_VARIABLE error)
  if(NOT error MATCHES "CMAKE_PREFIX_PATH")
    message(FATAL_ERROR "A failed set-up does not say what to do: ${error}")
  endif()
endif()
