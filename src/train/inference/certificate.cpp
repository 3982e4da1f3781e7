#include "liestack/train/certificate.h"

#include "backend/exact_scope.h"
#include "nn/lipschitz/certifier.h"
#include "nn/lipschitz/radius.h"
#include "train/data/rows.h"

namespace liestack {

torch::Tensor certified_radius(const Stack& classifier, const torch::Tensor& inputs) {
  detail::check_is_certifiable(classifier, "certified_radius");
  const detail::ExactScope scope;
  const detail::Certifier certifier = detail::certifier_of(classifier);
  const auto rows = detail::Rows::for_layer(inputs, classifier->layers().front()).in_float64();
  return detail::join_pieces(rows.size(), rows.piece_rows(), [&](int64_t begin, int64_t end) {
    return certifier.radii(rows.slice(begin, end));
  });
}

torch::Tensor radius_loss(const Stack& classifier, const torch::Tensor& inputs,
                          const torch::Tensor& labels, double radius, double softness) {
  detail::check_is_certifiable(classifier, "radius_loss");
  return detail::mean_radius_loss(detail::rows_with_gains(*classifier->layers().back()),
                                  detail::stretch_apart_from_weights(classifier),
                                  classifier->forward(inputs), labels, radius, softness);
}

} // namespace liestack
