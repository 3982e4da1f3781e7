find_package(Python3 COMPONENTS Interpreter Development.Module)
find_library(LIESTACK_TORCH_PYTHON torch_python PATHS "${LIESTACK_TORCH_PREFIX}/lib" NO_DEFAULT_PATH)
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import torch; print(torch.__version__)"
  OUTPUT_VARIABLE torch_version OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT Python3_Development.Module_FOUND OR NOT LIESTACK_TORCH_PYTHON OR NOT torch_version)
  if(NOT is_development)
    message(FATAL_ERROR "The Python package needs PyTorch and Python's own headers.")
  endif()
  message(STATUS "This LibTorch is not that of a PyTorch, so the Python package is not built")
  return()
endif()

Python3_add_library(liestack_python MODULE WITH_SOABI
  bindings/models.cpp bindings/module.cpp bindings/networks.cpp bindings/optimizers.cpp bindings/tags.cpp)
target_include_directories(liestack_python PRIVATE . ..)
target_link_libraries(liestack_python PRIVATE liestack::liestack "${LIESTACK_TORCH_PYTHON}")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux") # Another extension may hold another copy of the library.
  target_link_options(liestack_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

# The build folder holds a package that imports: PYTHONPATH=build/python.
set(package "${PROJECT_BINARY_DIR}/python/liestack")
set_target_properties(liestack_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY "${package}"
  CXX_VISIBILITY_PRESET hidden
  UNITY_BUILD ON)
file(CONFIGURE OUTPUT "${package}/built-for.txt" CONTENT "${torch_version}\n")

if(SKBUILD)
  install(TARGETS liestack_python DESTINATION liestack)
  install(FILES "${package}/built-for.txt" DESTINATION liestack)
else()
  file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/liestack"
       liestack/*.py* liestack/py.typed liestack/sklearn)
  foreach(part IN LISTS parts)
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/liestack/${part}" "${package}/${part}" SYMBOLIC)
  endforeach()
endif()
