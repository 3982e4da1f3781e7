// Usage: copy_weights FROM TO. Takes a file through a small model, for test_python_files.py.
#include <liestack/io/checkpoint.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

int main(int /*argc*/, char** argv) {
  torch::nn::Sequential model(torch::nn::Linear(3, 2), torch::nn::BatchNorm1d(2));
  liestack::load_weights(*model, argv[1]);
  liestack::save_weights(*model, argv[2]);
}
