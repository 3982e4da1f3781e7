#include "train/selection.h"

#include "support/interrupt.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/unique_consecutive.h>

#include <cmath>

namespace liestack::detail {

Selection::Selection(int64_t rows, const at::Tensor& weights) : size_(rows) {
  if (!weights.defined()) {
    return;
  }
  TORCH_CHECK(weights.sizes() == at::IntArrayRef{rows} && !weights.is_complex(),
              "row_weights must hold one real number for each of the ", rows, " rows, got ",
              weights.scalar_type(), weights.sizes());
  const at::Tensor each = weights.detach().to(at::kCPU, at::kDouble);
  const auto total = each.sum().item<double>();
  const auto least = each.min().item<double>();
  TORCH_CHECK(least >= 0 && std::isfinite(total),
              "row_weights must be finite and not negative, got ", least >= 0 ? total : least);
  TORCH_CHECK(total > 0, "row_weights are all zero, so no row is left to train on");
  // Counts far above the number of rows would only make an epoch long.
  if (each.equal(each.round()) && total <= std::max(1e6, 4 * static_cast<double>(rows))) {
    indices_ = at::repeat_interleave(each.to(at::kLong));
  } else {
    indices_ = each.nonzero().squeeze(1);
    shares_ = each.index_select(0, indices_).div_(total);
  }
  size_ = indices_.size(0);
}

at::Tensor Selection::at(const at::Tensor& positions) const {
  return is_whole() ? positions : indices_.index_select(0, positions);
}

at::Tensor Selection::stand_ins(int64_t rows) const {
  return indices_[0].repeat({rows}).scatter_(0, indices_, indices_);
}

Selection Selection::part(const at::Tensor& positions) const {
  Selection part(positions.size(0));
  part.indices_ = at(positions);
  if (shares_.defined()) {
    const at::Tensor shares = shares_.index_select(0, positions);
    part.shares_ = shares.div(shares.sum());
  }
  return part;
}

std::pair<Selection, Selection> Selection::split(double share, const Noise& noise) const {
  const at::Tensor copies =
      is_whole() || share == 0
          ? at::Tensor()
          : std::get<2>(at::unique_consecutive(indices_, false, /*return_counts=*/true));
  const int64_t rows = copies.defined() ? copies.size(0) : size_;
  int64_t held = std::llround(share * static_cast<double>(rows));
  TORCH_CHECK(share == 0 || (held > 0 && held < rows), "validation_split ", share, " of ", rows,
              " rows leaves none to ", held == 0 ? "validate" : "train", " on");
  at::Tensor order = noise.permutation(rows);
  if (rows < size_) {
    const at::Tensor places = order.argsort().repeat_interleave(copies);
    held = places.lt(held).sum().item<int64_t>();
    order = places.argsort(/*stable=*/true, 0, /*descending=*/false);
  }
  return {part(order.slice(0, held)), part(order.slice(0, 0, held))};
}

// One row from each of `count` equal stretches of the whole weight. So a row comes up as often as
// its weight says on average, and never much more or less often.
at::Tensor Selection::draw(int64_t count, const Noise& noise) const {
  const at::Tensor steps = at::arange(count, at::kDouble);
  const at::Tensor places = noise.uniform_like(steps).add_(steps).div_(count);
  const at::Tensor positions = shares_.defined() ? at::searchsorted(shares_.cumsum(0), places)
                                                 : places.mul_(size_).to(at::kLong);
  return at(positions.clamp_max_(size_ - 1));
}

at::Tensor Selection::shuffled(const Noise& noise) const {
  const at::Tensor order = noise.permutation(size_);
  return shares_.defined() ? draw(size_, noise).index_select(0, order) : at(order);
}

at::Tensor Selection::sample(int64_t most) const {
  constexpr int64_t kFineEnough = 4096; // Draws by which weights are told apart.
  if (shares_.defined()) {
    return draw(std::min(most, std::max(size_, kFineEnough)), Noise(0));
  }
  return size_ <= most ? at(at::arange(size_)) : draw(most, Noise(0));
}

Selection::Piece Selection::piece(int64_t number, int64_t rows_each) const {
  allow_interrupt(); // Every long pass over the data comes by here.
  const int64_t begin = number * rows_each;
  const int64_t end = std::min(size_, begin + rows_each);
  return {at(at::arange(begin, end)),
          shares_.defined() ? shares_.slice(0, begin, end)
                            : at::full({end - begin}, 1 / static_cast<double>(size_), at::kDouble)};
}

} // namespace liestack::detail
