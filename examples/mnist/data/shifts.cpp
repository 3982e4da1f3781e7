#include "data/shifts.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

namespace mnist {

liestack::Augment random_shifts(const Split& like, double share) {
  // For each of the four moves and for none, where every pixel comes from. After the last pixel
  // comes a blank one.
  const int64_t pixels = like.height * like.width;
  const at::Tensor places = at::arange(pixels, like.labels.options().dtype(at::kLong));
  const at::Tensor framed =
      at::constant_pad_nd(places.view({like.height, like.width}), {1, 1, 1, 1}, pixels);
  std::vector<at::Tensor> moves;
  for (const auto& [top, left] : {std::pair(1, 2), {1, 0}, {2, 1}, {0, 1}, {1, 1}}) {
    moves.push_back(framed.narrow(0, top, like.height).narrow(1, left, like.width).flatten());
  }
  return
      [sources = at::stack(moves), share](const at::Tensor& images, const liestack::Noise& noise) {
        const at::Tensor chances = noise.uniform_like(images.slice(1, 0, 1)).squeeze(1);
        const at::Tensor chosen = (chances * (4 / share)).clamp_max(4).to(at::kLong);
        return at::constant_pad_nd(images, {0, 1}).gather(1, sources.index_select(0, chosen));
      };
}

} // namespace mnist
