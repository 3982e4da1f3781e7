# Finds or makes a LibTorch for a top-level build: the user's own, else a conda-forge environment,
# else the official archive. A project that includes liestack never runs this.

set(LIESTACK_DEPS_DIR "${CMAKE_CURRENT_SOURCE_DIR}/.deps")

include(FetchContent)

# -DLIESTACK_<name>_ARCHIVE=<file> takes the user's own archive in place of the pinned one.
function(liestack_declare_archive name url sha256)
  if(LIESTACK_${name}_ARCHIVE)
    FetchContent_Declare(${name} URL "${LIESTACK_${name}_ARCHIVE}" ${ARGN})
  else()
    FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} ${ARGN})
  endif()
endfunction()

# The folder of the TorchConfig.cmake that the user points to, if there is one.
function(liestack_find_users_torch result)
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST environment_prefixes)
  foreach(prefix IN ITEMS ${Torch_ROOT} $ENV{Torch_ROOT} $ENV{Torch_DIR} ${CMAKE_PREFIX_PATH}
                          ${environment_prefixes} ${Torch_DIR})
    foreach(folder IN ITEMS "${prefix}" "${prefix}/Torch" "${prefix}/share/cmake/Torch")
      cmake_path(IS_PREFIX LIESTACK_DEPS_DIR "${folder}" NORMALIZE is_ours)
      if(EXISTS "${folder}/TorchConfig.cmake" AND NOT is_ours)
        set(${result} "${folder}" PARENT_SCOPE)
        return()
      endif()
    endforeach()
  endforeach()
  foreach(named IN ITEMS ${Torch_ROOT} $ENV{Torch_ROOT} $ENV{Torch_DIR})
    cmake_path(IS_PREFIX LIESTACK_DEPS_DIR "${named}" NORMALIZE is_ours)
    if(NOT is_ours)
      message(FATAL_ERROR "No TorchConfig.cmake under ${named}, which Torch_ROOT or Torch_DIR names.")
    endif()
  endforeach()
endfunction()

# The stamp is written last, so an interrupted or outdated environment is made anew.
function(liestack_create_environment conda prefix)
  set(specification "${CMAKE_CURRENT_SOURCE_DIR}/environment.yml")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${specification}")
  file(SHA256 "${specification}" hash)
  set(stamp "${prefix}/.complete-${hash}")
  if(NOT EXISTS "${stamp}")
    message(STATUS "Creating ${prefix} with ${conda}")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(
      COMMAND "${CMAKE_COMMAND}" -E env CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
              "${conda}" env create --prefix "${prefix}" --file "${specification}"
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "${conda} could not create the environment of environment.yml; its reasons "
                          "are above. If conda-forge lacks a package for this platform, install "
                          "LibTorch 2.5 to 2.14 (or PyTorch) yourself, and name its folder in "
                          "CMAKE_PREFIX_PATH.")
    endif()
    file(TOUCH "${stamp}")
  endif()
endfunction()

function(liestack_fetch_torch result)
  cmake_host_system_information(RESULT platform QUERY OS_PLATFORM)
  if(NOT CMAKE_HOST_LINUX OR NOT platform STREQUAL "x86_64")
    message(FATAL_ERROR "Point CMAKE_PREFIX_PATH to a LibTorch: one is fetched only for Linux on x86-64.")
  endif()
  # The archive has no CMakeLists.txt, so this only unpacks it.
  liestack_declare_archive(libtorch
    https://download.pytorch.org/libtorch/cpu/libtorch-shared-with-deps-2.14.1%2Bcpu.zip
    0f02329a5266153cffa9dc12926ff2221fa626207b894d40bd61905cc2079821)
  FetchContent_MakeAvailable(libtorch)
  set(${result} "${libtorch_SOURCE_DIR}/share/cmake/Torch" PARENT_SCOPE)
endfunction()

liestack_find_users_torch(torch_dir)
if(NOT torch_dir)
  find_program(conda NAMES micromamba mamba conda NO_CACHE NO_DEFAULT_PATH PATHS ENV PATH)
  if(conda)
    set(environment "${LIESTACK_DEPS_DIR}/env")
    liestack_create_environment("${conda}" "${environment}")
    set(torch_dir "${environment}/share/cmake/Torch")
    if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
      set(CMAKE_CXX_COMPILER "${environment}/bin/c++")
    endif()
  else()
    liestack_fetch_torch(torch_dir)
  endif()
endif()

if(LIESTACK_TORCH_DIR AND NOT LIESTACK_TORCH_DIR STREQUAL torch_dir)
  message(FATAL_ERROR "${CMAKE_BINARY_DIR} was configured with the LibTorch in ${LIESTACK_TORCH_DIR}. "
                      "Delete it to use the one in ${torch_dir}.")
endif()
# What lies beside LibTorch comes first: in a conda environment, that is all the other libraries.
cmake_path(SET torch_prefix NORMALIZE "${torch_dir}/../../..")
list(PREPEND CMAKE_PREFIX_PATH "${torch_prefix}")
if(EXISTS "${torch_prefix}/bin/python3" AND NOT DEFINED Python3_EXECUTABLE)
  set(Python3_EXECUTABLE "${torch_prefix}/bin/python3")
endif()
set(LIESTACK_TORCH_DIR "${torch_dir}" CACHE INTERNAL "")
set(Torch_DIR "${torch_dir}" CACHE PATH "The folder of TorchConfig.cmake" FORCE)
