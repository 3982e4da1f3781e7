#include "train/rows.h"

#include "support/interrupt.h"

#include <c10/util/accumulate.h>
#include <torch/utils.h>

namespace liestack::detail {

Rows::Rows(const at::Tensor& source, const at::TensorOptions& options)
    : source_(source.detach()), options_(at::device(options.device()).dtype(options.dtype())),
      width_(c10::multiply_integers(source.sizes().slice(1))), widest_(width_) {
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
  const int64_t most = most_entries == INT64_MAX
                           ? most_entries
                           : std::clamp(most_entries / widest_, kFewestRows, kMostRows);
  if (selection.is_whole() && size() <= most) {
    return maps_.empty() ? slice(0, size()) : all();
  }
  const at::Tensor indices = selection.sample(most);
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

at::Tensor Rows::all(const Map& map) const {
  return join_pieces(size(), piece_rows(), [&](int64_t begin, int64_t end) {
    return map ? map(slice(begin, end)) : slice(begin, end);
  });
}

Rows Rows::kept(int64_t budget, const Selection& selection) const {
  if (size() * width_ * static_cast<int64_t>(options_.dtype().itemsize()) > budget) {
    return *this;
  }
  const at::Tensor read = selection.is_whole() ? at::Tensor() : selection.stand_ins(size());
  const at::Tensor codes = join_pieces(size(), piece_rows(), [&](int64_t begin, int64_t end) {
    return read.defined() ? batch(read.slice(0, begin, end)) : slice(begin, end);
  });
  return {codes, codes.options()};
}

Rows Rows::on_device(int64_t budget) const {
  Rows rows = *this;
  if (!sparse_ && !options_.device().is_cpu() && std::cmp_less_equal(source_.nbytes(), budget)) {
    rows.source_ = source_.to(options_.device());
  }
  return rows;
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
