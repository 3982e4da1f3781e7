#include "nn/random/initialize.h"

#include <ATen/CPUGeneratorImpl.h>

#include <utility>

namespace liestack::detail {
namespace {

thread_local std::optional<at::Generator> own_generator;

torch::Tensor empty_start(int64_t rows, int64_t columns) {
  return own_generator ? torch::empty({rows, columns}, torch::kFloat)
                       : torch::empty({rows, columns});
}

} // namespace

SeededStarts::SeededStarts(uint64_t seed)
    : earlier_(std::exchange(own_generator, at::make_generator<at::CPUGeneratorImpl>(seed))) {}

SeededStarts::~SeededStarts() {
  own_generator = std::move(earlier_);
}

torch::Tensor normal_start(int64_t rows, int64_t columns) {
  return empty_start(rows, columns).normal_(0, 1, own_generator);
}

torch::Tensor uniform_start(int64_t rows, int64_t columns, double bound) {
  return empty_start(rows, columns).uniform_(-bound, bound, own_generator);
}

} // namespace liestack::detail
