# For a wheel: the LibTorch inside the PyTorch of the Python that builds it.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c "import torch; print(torch.utils.cmake_prefix_path)"
  OUTPUT_VARIABLE torch_cmake OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(REAL_PATH "${torch_cmake}/Torch" Torch_DIR)
set(BUILD_SHARED_LIBS OFF)
