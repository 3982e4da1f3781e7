#include "nn/lipschitz/max_min.h"

#include "backend/cpu/vectorize.h"

#include <ATen/TracerMode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>

namespace liestack::detail {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Swaps each pair of `values` whose pair of `keys` rises. That is its own transpose, and so gives
// its gradients of every order.
struct SwapRisingPairs : torch::autograd::Function<SwapRisingPairs> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& values,
                            const at::Tensor& keys) {
    context->save_for_backward({keys});
    const at::Tensor source = values.contiguous();
    at::Tensor out = at::empty_like(source);
    with_element_type(out, [&]<typename T>(T) {
      const T* from = source.const_data_ptr<T>();
      const T* by = keys.const_data_ptr<T>();
      T* to = out.data_ptr<T>();
      for_each_chunk(out.numel() / 2, [=](int64_t begin, int64_t end) {
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) {
          const bool rises = by[2 * i] < by[(2 * i) + 1];
          const T first = from[2 * i];
          const T second = from[(2 * i) + 1];
          to[2 * i] = rises ? second : first;
          to[(2 * i) + 1] = rises ? first : second;
        }
      });
    });
    return out;
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    return {apply(outputs[0], context->get_saved_variables()[0]), at::Tensor()};
  }
};

} // namespace

at::Tensor max_min(const at::Tensor& input) {
  const int64_t width = input.dim() > 0 ? input.size(-1) : 1;
  if (width < 2) {
    return input;
  }
  if (width % 2 == 1) {
    return at::cat({max_min(input.slice(-1, 0, -1)), input.slice(-1, -1)}, -1);
  }
  if (is_plain(input) && input.is_contiguous() && !at::tracer::impl::is_dispatch_enabled()) {
    return SwapRisingPairs::apply(input, input.detach());
  }
  const at::Tensor first = input.slice(-1, 0, std::nullopt, 2);
  const at::Tensor second = input.slice(-1, 1, std::nullopt, 2);
  const at::Tensor rises = first.lt(second);
  return at::stack({at::where(rises, second, first), at::where(rises, first, second)}, -1)
      .flatten(-2);
}

} // namespace liestack::detail
