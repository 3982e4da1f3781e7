#include "io/export/meta_kernels.h"

#include "io/export/nested.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/real.h>

#include <map>

namespace liestack::detail {
namespace {

using Arguments = c10::ArrayRef<c10::IValue>;
using Results = std::vector<at::Tensor>;
using MetaKernel = Results (*)(Arguments);

Results like_input(Arguments arguments) {
  return {at::empty_like(arguments[0].toTensor())};
}

Results contiguous_like_input(Arguments arguments) {
  return {arguments[0].toTensor().new_empty(arguments[0].toTensor().sizes())};
}

// The input, but with `last` as the sizes of its last dimensions.
at::Tensor ending_in(const at::Tensor& input, at::IntArrayRef last) {
  std::vector<int64_t> sizes = input.sizes().vec();
  std::ranges::copy(last, sizes.end() - std::ssize(last));
  return at::empty(sizes, input.options(), input.suggest_memory_format());
}

// C++ may give one number for all sides of a window.
int64_t on_side(const c10::IValue& list, int64_t side) {
  return list.toListRef()[std::min<size_t>(side, list.toListRef().size() - 1)].toInt();
}

int64_t windows_in(int64_t size, int64_t reach, int64_t stride) {
  TORCH_CHECK(size >= reach, "a window of ", reach, " does not fit into ", size);
  return ((size - reach) / stride) + 1;
}

// Of input, weight, bias, stride, padding, dilation, transposed, output padding and groups.
Results convolved(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const at::Tensor& weight = arguments[1].toTensor();
  const bool transposed = arguments[6].toBool();
  std::vector<int64_t> sizes{transposed ? weight.size(1) * arguments[8].toInt() : weight.size(0)};
  for (int64_t side = 0; side < weight.dim() - 2; ++side) {
    const int64_t size = input.size(side + 2);
    const int64_t stride = on_side(arguments[3], side);
    const int64_t padding = 2 * on_side(arguments[4], side);
    const int64_t reach = (on_side(arguments[5], side) * (weight.size(side + 2) - 1)) + 1;
    sizes.push_back(transposed
                        ? ((size - 1) * stride) + reach - padding + on_side(arguments[7], side)
                        : windows_in(size + padding, reach, stride));
  }
  return {ending_in(input, sizes)};
}

// Of input, kernel, dilation, padding and stride.
Results unfolded(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  std::vector<int64_t> sizes(input.sizes().begin(), input.sizes().end() - 2);
  sizes.push_back(1);
  for (int64_t side = 0; side < 2; ++side) {
    const int64_t kernel = on_side(arguments[1], side);
    sizes.end()[-2] *= kernel;
    sizes.back() *=
        windows_in(input.size(side - 2) + (2 * on_side(arguments[3], side)),
                   (on_side(arguments[2], side) * (kernel - 1)) + 1, on_side(arguments[4], side));
  }
  return {input.new_empty(sizes)};
}

// Of input, kernel, stride, padding, dilation and whether a last window may overhang.
Results max_pooled_3d(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  std::vector<int64_t> sizes;
  for (int64_t side = 0; side < 3; ++side) {
    const int64_t size = input.size(side - 3) + on_side(arguments[3], side);
    const int64_t stride = on_side(arguments[arguments[2].toListRef().empty() ? 1 : 2], side);
    const int64_t reach = (on_side(arguments[4], side) * (on_side(arguments[1], side) - 1)) + 1;
    const int64_t end = on_side(arguments[3], side) + (arguments[5].toBool() ? stride - 1 : 0);
    sizes.push_back(std::min(windows_in(size + end, reach, stride), windows_in(size, 1, stride)));
  }
  const at::Tensor values = ending_in(input, sizes);
  return {values, at::empty_like(values, at::kLong)};
}

Results adaptively_pooled(Arguments arguments) {
  return {ending_in(arguments[0].toTensor(), arguments[1].toIntVector())};
}

Results padded_2d(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const std::vector<int64_t> pad = arguments[1].toIntVector();
  return {ending_in(input, {input.size(-2) + pad[2] + pad[3], input.size(-1) + pad[0] + pad[1]})};
}

Results index_selected(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  std::vector<int64_t> sizes = input.sizes().vec();
  if (!sizes.empty()) {
    sizes[c10::maybe_wrap_dim(arguments[1].toInt(), input.dim())] = arguments[2].toTensor().numel();
  }
  return {input.new_empty(sizes)};
}

Results one_entry(Arguments arguments) {
  return {arguments[0].toTensor().new_empty({})};
}

// Of input, dimensions, correction and whether to keep those dimensions.
Results spread(Arguments arguments) {
  return {at::real(arguments[0].toTensor())
              .mean(arguments[1].isNone() ? std::vector<int64_t>() : arguments[1].toIntVector(),
                    arguments[3].toBool())};
}

Results spread_and_mean(Arguments arguments) {
  const at::Tensor variance = spread(arguments).front();
  return {variance, at::empty_like(variance, arguments[0].toTensor().scalar_type())};
}

// Of input and grid.
Results grid_sampled(Arguments arguments) {
  const at::Tensor& grid = arguments[1].toTensor();
  return {ending_in(arguments[0].toTensor(), grid.sizes().slice(1, grid.dim() - 2))};
}

// Of queries, keys, values and a mask. The fast kernels lay the result out like the queries.
Results attended(Arguments arguments) {
  const at::Tensor& queries = arguments[0].toTensor();
  const at::Tensor& keys = arguments[1].toTensor();
  std::vector<int64_t> sizes = queries.sizes().vec();
  for (int64_t d = 3; d <= keys.dim(); ++d) {
    if (d > queries.dim()) {
      sizes.insert(sizes.begin(), keys.size(-d));
    } else if (queries.size(-d) == 1) {
      sizes.end()[-d] = keys.size(-d);
    }
  }
  sizes.back() = keys.size(-2);
  TORCH_CHECK(tensors_within(arguments[3]).empty() ||
                  at::is_expandable_to(arguments[3].toTensor().sizes(), sizes),
              "the mask does not fit the scores");
  sizes.back() = arguments[2].toTensor().size(-1);
  return {queries.sizes() == sizes ? at::empty_like(queries) : queries.new_empty(sizes)};
}

// Of input, dimensions, normalisation and whether to keep one side only.
Results real_spectrum(Arguments arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  std::vector<int64_t> sizes = input.sizes().vec();
  int64_t& last = sizes[arguments[1].toIntVector().back()];
  last = arguments[3].toBool() ? (last / 2) + 1 : last;
  return {input.new_empty(sizes, c10::toComplexType(input.scalar_type()))};
}

// Of input, states, weights, bias, layers, dropout, training, both directions and batch first.
// LibTorch would walk through every step of time.
Results recurred(Arguments arguments) {
  const int64_t time = arguments[8].toBool() ? 1 : 0;
  const at::Tensor& input = arguments[0].toTensor();
  Results results = tensors_within(arguments[1]);
  const int64_t width = results.front().size(2) * (arguments[7].toBool() ? 2 : 1);
  for (at::Tensor& state : results) {
    state = state.new_empty(state.sizes());
  }
  results.insert(
      results.begin(),
      input.new_empty({input.size(time), input.size(1 - time), width}).transpose(0, time));
  return results;
}

const std::map<std::string, MetaKernel>& meta_kernels() {
  static const std::map<std::string, MetaKernel> all{
      {"aten::_convolution", convolved},
      {"aten::im2col", unfolded},
      {"aten::max_pool3d_with_indices", max_pooled_3d},
      {"aten::_adaptive_avg_pool2d", adaptively_pooled},
      {"aten::_adaptive_avg_pool3d", adaptively_pooled},
      {"aten::reflection_pad2d", padded_2d},
      {"aten::batch_norm", like_input},
      {"aten::instance_norm", contiguous_like_input},
      {"aten::group_norm", like_input},
      {"aten::layer_norm", contiguous_like_input},
      {"aten::prelu", like_input},
      {"aten::hardtanh", like_input},
      {"aten::hardswish", like_input},
      {"aten::log_sigmoid", like_input},
      {"aten::channel_shuffle", like_input},
      {"aten::flip", like_input},
      {"aten::roll", contiguous_like_input},
      {"aten::index_select", index_selected},
      {"aten::max", one_entry},
      {"aten::min", one_entry},
      {"aten::var.correction", spread},
      {"aten::std.correction", spread},
      {"aten::var_mean.correction", spread_and_mean},
      {"aten::std_mean.correction", spread_and_mean},
      {"aten::grid_sampler", grid_sampled},
      {"aten::scaled_dot_product_attention", attended},
      {"aten::_fft_r2c", real_spectrum},
      {"aten::_fft_c2c", like_input},
      {"aten::lstm.input", recurred},
      {"aten::gru.input", recurred},
      {"aten::rnn_tanh.input", recurred},
      {"aten::rnn_relu.input", recurred}};
  return all;
}

// The operands broadcast, and a call on one entry of each tells the type.
Results entry_by_entry(const c10::OperatorHandle& op, Arguments arguments) {
  std::vector<int64_t> sizes;
  torch::jit::Stack entries = arguments.vec();
  for (c10::IValue& entry : entries) {
    if (entry.isTensor() && entry.toTensor().is_meta()) {
      const at::Tensor operand = entry.toTensor();
      sizes = at::infer_size(sizes, operand.sizes());
      entry = at::ones(std::vector<int64_t>(operand.dim(), 1), operand.options().device(at::kCPU));
    }
  }
  op.callBoxed(entries);
  const at::Tensor& first = arguments[0].toTensor();
  Results results = tensors_within(entries);
  for (at::Tensor& result : results) {
    result = first.sizes() == sizes ? at::empty_like(first, result.scalar_type())
                                    : first.new_empty(sizes, result.scalar_type());
  }
  return results;
}

} // namespace

std::optional<Results> own_meta_results(const c10::OperatorHandle& op, Arguments arguments) {
  if (arguments.empty() || !arguments[0].isTensor() || !arguments[0].toTensor().is_meta() ||
      op.hasKernelForDispatchKey(c10::DispatchKey::Meta)) {
    return std::nullopt;
  }
  const auto& [name, overload] = op.operator_name();
  if (const auto known = meta_kernels().find(overload.empty() ? name : name + "." + overload);
      known != meta_kernels().end()) {
    return known->second(arguments);
  }
  const c10::FunctionSchema& schema = op.schema();
  if (!schema.is_mutable()) {
    const bool is_simple = op.hasTag(at::Tag::pointwise) && name != "aten::clone" &&
                           !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
    return is_simple ? std::optional(entry_by_entry(op, arguments)) : std::nullopt;
  }
  const bool changes_values_only = name.ends_with('_') && schema.returns().size() == 1 &&
                                   !op.hasTag(at::Tag::inplace_view) && name != "aten::copy_";
  return changes_values_only ? std::optional(Results{arguments[0].toTensor()}) : std::nullopt;
}

} // namespace liestack::detail
