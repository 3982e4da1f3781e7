#include "liestack/train/certificate.h"

#include "backend/exact_scope.h"
#include "nn/lipschitz/certifier.h"
#include "nn/lipschitz/radius.h"
#include "train/data/rows.h"

namespace liestack {

torch::Tensor certified_radius(const Stack& classifier, const torch::Tensor& inputs) {
  detail::check_is_certifiable(classifier, "certified_radius");
  const detail::ExactScope scope;
  const auto radii = detail::make_certifier(classifier);
  const auto rows = detail::Rows::for_layer(inputs, classifier->layers().front()).in_float64();
  return detail::join_pieces(rows.size(), rows.piece_rows(), [&](int64_t begin, int64_t end) {
    return radii(rows.slice(begin, end));
  });
}

} // namespace liestack
