# Finds or makes a LibTorch for a top-level build: the user's own, else a conda-forge environment,
# else pip's PyTorch. A project that includes liestack never runs this.

set(LIESTACK_DEPS_DIR "${CMAKE_CURRENT_SOURCE_DIR}/.deps")

include("${CMAKE_CURRENT_LIST_DIR}/PythonTorch.cmake")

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
                          "LibTorch 2.5 to 2.16 (or PyTorch) yourself, and name its folder in "
                          "CMAKE_PREFIX_PATH.")
    endif()
    file(TOUCH "${stamp}")
  endif()
endfunction()

# The Python on PATH if it has PyTorch, and otherwise a virtual environment of it that does.
function(liestack_provide_python result)
  find_program(python NAMES python3 python NO_CACHE NO_DEFAULT_PATH PATHS ENV PATH)
  if(NOT python)
    message(FATAL_ERROR "There is no LibTorch, and neither conda nor Python to install one with. "
                        "Install one of them, or name a LibTorch's folder in CMAKE_PREFIX_PATH.")
  endif()
  liestack_find_pythons_torch("${python}" folder)
  set(prefix "${LIESTACK_DEPS_DIR}/venv")
  if(NOT folder AND NOT EXISTS "${prefix}/.complete")
    message(STATUS "Installing PyTorch into ${prefix}")
    execute_process(COMMAND "${python}" -m venv --clear "${prefix}" COMMAND_ERROR_IS_FATAL ANY)
    execute_process(
      COMMAND "${prefix}/bin/python" -m pip install --quiet "torch<2.17"
              pandas pytest scikit-build-core scikit-learn tqdm
      COMMAND_ERROR_IS_FATAL ANY)
    file(TOUCH "${prefix}/.complete")
  endif()
  if(NOT folder)
    set(python "${prefix}/bin/python")
  endif()
  set(${result} "${python}" PARENT_SCOPE)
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
    liestack_provide_python(Python3_EXECUTABLE)
    liestack_find_pythons_torch("${Python3_EXECUTABLE}" torch_dir)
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
