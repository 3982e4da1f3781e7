#include "train/data/selection.h"

#include "support/interrupt.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros_like.h>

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
  const auto most = each.max().item<double>();
  const auto least = each.min().item<double>();
  TORCH_CHECK(least >= 0 && std::isfinite(most),
              "row_weights must be finite and not negative, got ", least >= 0 ? most : least);
  TORCH_CHECK(most > 0, "row_weights are all zero, so no row is left to train on");
  indices_ = each.div(most).nonzero().squeeze(1);
  shares_ = each.index_select(0, indices_).div_(most); // So that their sum is finite.
  shares_.div_(shares_.sum());
  // Larger counts would only make an epoch long.
  constexpr int64_t kMostCopies = 4;
  for (int64_t fewest = 1; fewest <= kMostCopies && shares_.defined(); ++fewest) {
    const at::Tensor counts = shares_.div(shares_.min()).mul_(fewest);
    if (counts.allclose(counts.round(), 1e-6) &&
        counts.round().sum().item<double>() <= static_cast<double>(kMostCopies * rows)) {
      indices_ = indices_.repeat_interleave(counts.round().to(at::kLong));
      shares_.reset();
    }
  }
  size_ = indices_.size(0);
}

double Selection::effective_size() const {
  return shares_.defined() ? shares_.mul(size_).clamp_max_(1).sum().item<double>()
                           : static_cast<double>(size_);
}

at::Tensor Selection::indices() const {
  return is_whole() ? at::arange(size_) : indices_;
}

at::Tensor Selection::at(const at::Tensor& positions) const {
  return is_whole() ? positions : indices_.index_select(0, positions);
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

Selection Selection::thinned(int64_t most) const {
  return size_ <= most ? *this : part(Selection(size_).draw(most, Noise(0)));
}

Selection Selection::merged(const at::Tensor& kinds) const {
  const at::Tensor totals = kinds.bincount(shares());
  if (totals.size(0) == size_) {
    return *this;
  }
  Selection firsts =
      part(at::zeros_like(totals, at::kLong)
               .scatter_reduce_(0, kinds, at::arange(size_), "amin", /*include_self=*/false));
  firsts.shares_ = totals.allclose(totals.mean(), 1e-9, 0) ? at::Tensor() : totals;
  return firsts;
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
  if (shares_.defined()) {
    // A few rows take several draws each, so that their weights are told apart.
    const int64_t fine_enough = std::clamp<int64_t>(4 * size_, 256, 4096);
    return draw(std::min(most, std::max(size_, fine_enough)), Noise(0));
  }
  return size_ <= most ? indices() : draw(most, Noise(0));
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
