// The C++ halves of the tests that cross into Python. Usage: test_tools TOOL FILE [FILE]
#include "tools/write_steps.h"

#include <liestack/io/checkpoint.h>
#include <liestack/io/torchscript.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

int main(int /*argc*/, char** argv) {
  const std::string tool = argv[1];
  if (tool == "check_intact") {
    liestack::check_intact(argv[2]);
  } else if (tool == "copy_weights") {
    torch::nn::Sequential model(torch::nn::Linear(3, 2), torch::nn::BatchNorm1d(2));
    liestack::load_weights(*model, argv[2]);
    liestack::save_weights(*model, argv[3]);
  } else if (tool == "export_stack") {
    liestack::export_torchscript(liestack::load_stack(argv[2]), argv[3]);
  } else {
    TORCH_CHECK(tool == "write_steps", "no tool is called ", tool);
    test::write_steps(argv[2]);
  }
}
