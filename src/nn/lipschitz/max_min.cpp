#include "nn/lipschitz/max_min.h"

#include "backend/cpu/vectorize.h"
#include "backend/products.h"
#include "liestack/nn/max_min.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Swaps each pair of `values`, `gap` apart in memory, whose pair of `keys` rises. That is its own
// transpose, and so gives its gradients of every order.
struct SwapRisingPairs : torch::autograd::Function<SwapRisingPairs> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values,
                            const at::Tensor& keys, int64_t gap) {
    context->save_for_backward({keys});
    context->saved_data["gap"] = gap;
    const at::Tensor source = values.contiguous();
    at::Tensor out = at::empty_like(source);
    with_element_type(out, [&]<typename T>(T) {
      const auto swap = [from = source.const_data_ptr<T>(), by = keys.const_data_ptr<T>(),
                         to = out.data_ptr<T>()](int64_t i, int64_t j) {
        const bool rises = by[i] < by[j];
        const T first = from[i];
        const T second = from[j];
        to[i] = rises ? second : first;
        to[j] = rises ? first : second;
      };
      if (gap == 1) {
        for_each_chunk(out.numel() / 2, [=](int64_t begin, int64_t end) {
#pragma omp simd
          for (int64_t i = begin; i < end; ++i) {
            swap(2 * i, (2 * i) + 1);
          }
        });
        return;
      }
      for_each_item(out.numel() / (2 * gap), gap, [=](int64_t pair) {
#pragma omp simd
        for (int64_t i = 0; i < gap; ++i) {
          swap((2 * pair * gap) + i, (((2 * pair) + 1) * gap) + i);
        }
      });
    });
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    return {
        apply(outputs[0], context->get_saved_variables()[0], context->saved_data["gap"].toInt()),
        {},
        {}};
  }
};

} // namespace

at::Tensor max_min(const at::Tensor& input, int64_t dim) {
  dim = at::maybe_wrap_dim(dim, input.dim());
  const c10::SymInt width = input.dim() > 0 ? input.sym_size(dim) : 1;
  if (width < 2) {
    return input;
  }
  if (width % 2 == 1) {
    return at::cat({max_min(input.slice(dim, 0, -1), dim), input.slice(dim, -1)}, dim);
  }
  if (!is_watched(input) && is_plain(input) && input.is_contiguous() && input.numel() > 0) {
    return SwapRisingPairs::apply(input, input.detach(), input.stride(dim));
  }
  const at::Tensor first = input.slice(dim, 0, std::nullopt, 2);
  const at::Tensor second = input.slice(dim, 1, std::nullopt, 2);
  const at::Tensor rises = first.lt(second);
  return at::stack({at::where(rises, second, first), at::where(rises, first, second)}, dim + 1)
      .flatten(dim, dim + 1);
}

} // namespace liestack::detail

torch::Tensor liestack::MaxMinImpl::forward(
    const torch::Tensor& input) { // NOLINT(readability-make-member-function-const):
                                  // Sequential needs it so.
  return detail::max_min(input, dim);
}
