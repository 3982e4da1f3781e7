# Shared by the build and the installed package.
#
# liestack_import_torch([<prefix to try last>]) makes the target liestack::torch, and sets
# LIESTACK_TORCH_PREFIX, LIESTACK_TORCH_VERSION and LIESTACK_TORCH_ABI. It finds LibTorch where
# find_package would, but does not run TorchConfig.cmake: in a CUDA build, that stops unless the CUDA
# toolkit is installed, of which liestack needs nothing.
function(liestack_import_torch)
  find_path(Torch_DIR TorchConfig.cmake
    HINTS ${Torch_ROOT} ENV Torch_ROOT ENV Torch_DIR
    PATH_SUFFIXES Torch share/cmake/Torch NO_DEFAULT_PATH)
  find_path(Torch_DIR TorchConfig.cmake HINTS ${ARGN} PATH_SUFFIXES Torch share/cmake/Torch)
  if(NOT EXISTS "${Torch_DIR}/TorchConfig.cmake")
    message(FATAL_ERROR "liestack needs LibTorch: name its folder in CMAKE_PREFIX_PATH.")
  endif()
  file(REAL_PATH "${Torch_DIR}" folder)
  cmake_path(SET prefix NORMALIZE "${folder}/../../..")
  string(REGEX REPLACE "/$" "" prefix "${prefix}")

  file(READ "${folder}/TorchConfig.cmake" configuration)
  string(REGEX MATCH "-D_GLIBCXX_USE_CXX11_ABI=0" abi "${configuration}")
  file(READ "${folder}/TorchConfigVersion.cmake" versions)
  string(REGEX MATCH "[0-9]+[.][0-9]+" version "${versions}")
  if(version VERSION_LESS 2.5)
    message(FATAL_ERROR "liestack needs LibTorch 2.5 or later, but ${prefix} holds ${version}.")
  endif()
  set(LIESTACK_TORCH_PREFIX "${prefix}" PARENT_SCOPE)
  set(LIESTACK_TORCH_VERSION "${version}" PARENT_SCOPE)
  set(LIESTACK_TORCH_ABI "${abi}" PARENT_SCOPE)
  if(TARGET liestack::torch)
    return()
  endif()

  add_library(liestack::torch INTERFACE IMPORTED GLOBAL)
  foreach(name IN ITEMS c10 torch_cpu torch)
    find_library(liestack_${name} ${name} PATHS "${prefix}" PATH_SUFFIXES lib NO_DEFAULT_PATH NO_CACHE)
    find_library(liestack_${name} ${name} NO_CACHE REQUIRED)
  endforeach()
  # No symbol of libtorch is used, but loading it gives a program the devices. Python does that itself.
  set(devices "${liestack_torch}")
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(devices "-Wl,--push-state,--no-as-needed,${liestack_torch},--pop-state")
    # The linker does not find all that pip's PyTorch for Arm needs, although the loader does.
    target_link_options(liestack::torch INTERFACE LINKER:--allow-shlib-undefined)
  endif()
  target_link_libraries(liestack::torch INTERFACE "${liestack_torch_cpu}" "${liestack_c10}"
    "$<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>>:${devices}>")
  target_include_directories(liestack::torch INTERFACE
    "${prefix}/include" "${prefix}/include/torch/csrc/api/include")
  target_compile_options(liestack::torch INTERFACE ${abi})
  # conda-forge's LibTorch needs its neighbours, which only conda's own compiler finds unaided.
  target_link_directories(liestack::torch INTERFACE "${prefix}/lib")
endfunction()
