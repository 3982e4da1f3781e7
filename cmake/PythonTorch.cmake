# The folder of the TorchConfig.cmake in the PyTorch that `python` imports; empty if it has none.
function(liestack_find_pythons_torch python result)
  execute_process(
    COMMAND "${python}" -c "import os, torch; print(os.path.realpath(torch.utils.cmake_prefix_path + '/Torch'))"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
