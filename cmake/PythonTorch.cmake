# For a wheel: the LibTorch inside the PyTorch of the Python that builds it.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c "import torch; print(torch.utils.cmake_prefix_path)"
  OUTPUT_VARIABLE torch_cmake OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH "${torch_cmake}/Torch" Torch_DIR)
# Conda's LibTorch needs libraries that lie beside it, also if its environment is not activated.
cmake_path(SET torch_prefix NORMALIZE "${Torch_DIR}/../../..")
list(PREPEND CMAKE_PREFIX_PATH "${torch_prefix}")
set(BUILD_SHARED_LIBS OFF)
