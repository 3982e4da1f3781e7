// The costly headers that most files of a top-level build include.
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn/cloneable.h>
#include <torch/nn/pimpl.h>
#include <torch/optim.h>
#include <torch/serialize.h>

#include <filesystem>
#include <fstream>
