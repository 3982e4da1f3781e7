#include "train/data/rows.h"

#include "support/float_types.h"
#include "support/interrupt.h"

#include <c10/util/accumulate.h>
#include <torch/utils.h>

namespace liestack::detail {

Rows::Rows(const at::Tensor& source, const at::TensorOptions& options)
    : source_(source.detach()), options_(at::device(options.device()).dtype(options.dtype())),
      width_(c10::multiply_integers(source.sizes().slice(1))), widest_(width_) {
  check_has_float64(options.device());
  if (source.layout() != at::kStrided) {
    sparse_.emplace(source_);
  }
}

Rows Rows::for_layer(const at::Tensor& inputs, const Dense& first) {
  TORCH_CHECK(inputs.defined() && !inputs.is_complex() && !inputs.is_quantized(),
              "inputs must be a tensor of real numbers");
  TORCH_CHECK(inputs.dim() >= 2 && inputs.size(0) > 0 &&
                  c10::multiply_integers(inputs.sizes().slice(1)) == first->inputs(),
              "the first layer takes one or more rows of width ", first->inputs(), ", got shape ",
              inputs.sizes());
  const at::TensorOptions options = first->weight.options();
  // Half precision cannot count states past 256.
  const bool needs_digits = first->categories > 0 && first->weight.element_size() < 4;
  Rows rows(inputs, needs_digits ? options.dtype(at::kFloat) : options);
  rows.widest_ = first->weight.size(1);
  return rows;
}

at::Tensor Rows::finished(at::Tensor rows) const {
  rows = rows.reshape({rows.size(0), -1}).to(options_).contiguous();
  const torch::NoGradGuard no_grad;
  for (const Map& map : maps_) {
    rows = map(rows);
  }
  return rows;
}

at::Tensor Rows::batch(const at::Tensor& indices) const {
  const at::Tensor here = indices.to(home());
  return finished(sparse_ ? sparse_->dense(here, options_) : source_.index_select(0, here));
}

at::Tensor Rows::slice(int64_t begin, int64_t end) const {
  return sparse_ ? batch(at::arange(begin, end)) : finished(source_.slice(0, begin, end));
}

int64_t Rows::piece_rows() const {
  return std::clamp<int64_t>((int64_t{1} << 22) / widest_, 1, 1024);
}

at::Tensor Rows::sample(const Selection& selection, int64_t most_entries) const {
  constexpr int64_t kFewestRows = 64;
  constexpr int64_t kMostRows = 100'000;
  const int64_t most = std::clamp(most_entries / widest_, kFewestRows, kMostRows);
  return selection.is_whole() && size() <= most && maps_.empty()
             ? slice(0, size())
             : in_pieces(selection.sample(most));
}

at::Tensor Rows::in_pieces(const at::Tensor& indices) const {
  return join_pieces(indices.size(0), piece_rows(), [&](int64_t begin, int64_t end) {
    return batch(indices.slice(0, begin, end));
  });
}

Rows Rows::in_float64() const {
  Rows rows = *this;
  rows.options_ = options_.dtype(at::kDouble);
  return rows;
}

at::Tensor Rows::unrounded(const Selection& selection) const {
  if (!maps_.empty() || options_.dtype() != at::kFloat || source_.element_size() < 4 ||
      source_.scalar_type() == at::kFloat) {
    return {};
  }
  const int64_t count = std::min({selection.size(), piece_rows(), int64_t{256}});
  return in_float64().batch(selection.sample(count));
}

Rows Rows::mapped(Map map, int64_t width) const {
  Rows rows = *this;
  rows.maps_.push_back(std::move(map));
  rows.width_ = width;
  rows.widest_ = std::max(widest_, width);
  return rows;
}

Rows Rows::kept(std::optional<int64_t> budget, const Selection& selection) const {
  if (size() * width_ * static_cast<int64_t>(options_.dtype().itemsize()) >
      memory_budget(budget, options_.device(), selection.size())) {
    return *this;
  }
  const at::Tensor codes = at::empty({size(), width_}, options_);
  for (int64_t number = 0; number < selection.pieces(piece_rows()); ++number) {
    const at::Tensor indices = selection.piece(number, piece_rows()).indices;
    codes.index_copy_(0, indices.to(codes.device()), batch(indices).to(options_));
  }
  return {codes, options_};
}

Rows Rows::on_device(std::optional<int64_t> budget) const {
  Rows rows = *this;
  const int64_t bytes = memory_budget(budget, options_.device(), size());
  if (!sparse_ && !options_.device().is_cpu() && std::cmp_less_equal(source_.nbytes(), bytes)) {
    rows.source_ = source_.to(options_.device());
  }
  return rows;
}

int64_t memory_budget(std::optional<int64_t> asked, at::Device device, int64_t rows) {
  constexpr int64_t kMebibyte = int64_t{1} << 20;
  constexpr int64_t kIndexBytes =
      3 * sizeof(int64_t); // A row's label, and its place in two orders.
  const int64_t budget = asked.value_or((device.is_cpu() ? 256 : 4096) * kMebibyte);
  TORCH_CHECK(budget >= 0, "memory_budget must not be negative, got ", budget);
  return budget - (rows * kIndexBytes);
}

at::Tensor join_pieces(int64_t count, int64_t rows_each,
                       const std::function<at::Tensor(int64_t begin, int64_t end)>& map) {
  const torch::NoGradGuard no_grad;
  at::Tensor whole;
  for (int64_t begin = 0; begin < count || !whole.defined(); begin += rows_each) {
    allow_interrupt();
    const int64_t end = std::min(count, begin + rows_each);
    const at::Tensor piece = map(begin, end);
    if (!whole.defined()) {
      std::vector<int64_t> sizes = piece.sizes().vec();
      sizes.at(0) = count;
      whole = piece.new_empty(sizes);
    }
    whole.slice(0, begin, end).copy_(piece);
  }
  return whole;
}

} // namespace liestack::detail
