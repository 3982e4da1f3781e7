#include "nn/lipschitz/certifier.h"

#include "nn/checks.h"
#include "nn/dense_math.h"
#include "nn/lipschitz/enclosure.h"
#include "nn/lipschitz/radius.h"
#include "nn/sparse/sparse_product.h"
#include "support/float_types.h"

#include <ATen/TensorOperators.h>

namespace liestack::detail {
namespace {

// How far a length or a product of this many float64 terms may be off, as a share.
double own_error(int64_t terms) {
  return static_cast<double>(terms + 8) * epsilon(torch::kDouble);
}

// Measured, since rounding has let the weights drift, and the user may have changed them.
double spectral_bound(const torch::Tensor& weight) {
  return is_finite(weight) ? torch::linalg_matrix_norm(weight.cpu(), 2).item<double>() *
                                 (1 + own_error(weight.size(0) + weight.size(1)))
                           : NAN;
}

// An upper bound on ‖w_y − w_j‖ for each entry y of `classes` and each class j.
torch::Tensor distances_from(const torch::Tensor& rows, const torch::Tensor& classes,
                             const torch::Tensor& both_lengths) {
  constexpr double kTrustedDigits = 1e9;
  const torch::Tensor squares = squared_distances(rows, classes);
  const torch::Tensor slack = own_error(rows.size(1)) * both_lengths.square();
  const torch::Tensor distances = (squares + slack).sqrt_();
  const torch::Tensor has_twin = squares.lt(kTrustedDigits * slack)
                                     .scatter_(1, classes.unsqueeze(1), false)
                                     .any(1)
                                     .nonzero()
                                     .flatten();
  constexpr int64_t kByDifferences = 2;
  return distances.index_copy_(0, has_twin,
                               torch::cdist(rows.index_select(0, classes.index_select(0, has_twin)),
                                            rows, 2, kByDifferences) *
                                   (1 + own_error(rows.size(1))));
}

/// A stack in float64, and what holds for all of its rows.
class Certifier {
 public:
  explicit Certifier(const Stack& classifier)
      : rounding_(classifier->layers().front()->weight.scalar_type()),
        exact_(StackOptions(classifier->layers(), StackKind::Classifier)) {
    exact_->to(torch::kDouble);
    for (size_t i = 0; i < exact_->depth(); ++i) {
      norms_.push_back(spectral_bound(exact_->layers()[i]->weight));
    }
    at_zero_ = 2 * terms_at_zero(*exact_->layers().front()).norm().item<double>();
    head_rows_ = rows_with_gains(*exact_->layers().back());
  }

  [[nodiscard]] torch::Tensor radii(const torch::Tensor& rows) const {
    check_range("the first layer", rows, -HUGE_VAL, HUGE_VAL);
    const std::vector<Dense>& layers = exact_->layers();
    Enclosure x(rows, layers.front()->input_scaling, rounding_);
    for (size_t i = 0;; ++i) {
      const DenseImpl& layer = *layers[i];
      if (i > 0 && layer.input_scaling.defined()) {
        x.scale(layer.input_scaling);
      }
      if (layer.centre.defined()) {
        x.subtract(layer.centre);
      }
      const double beside = i == 0 ? at_zero_ : 0;
      if (i == norms_.size()) {
        return under_head(x, beside);
      }
      x.multiply(torch::linear(x.values, layer.weight, layer.bias), norms_[i],
                 layer.bias.norm().item<double>(), beside);
      x.activate(activate(layer.activation, x.values),
                 layer.activation == Activation::Sigmoid ? 0.25 : 1, !is_bounded(layer.activation));
    }
  }

 private:
  // The largest r at which no logit's lead can be used up, by the move or by rounding.
  [[nodiscard]] torch::Tensor under_head(Enclosure& x, double beside) const {
    const DenseImpl& head = *exact_->layers().back();
    const torch::Tensor logits = torch::linear(x.values, head_rows_, head.bias);
    const auto [top, classes] = logits.max(1, true);
    const auto of_both = [&, &classes = classes](const torch::Tensor& each) {
      return each.index_select(0, classes.squeeze(1)).unsqueeze(1) + each;
    };
    const torch::Tensor gains = head.gain.defined() ? head.gain.abs() : torch::ones_like(head.bias);
    const double underflows = x.underflow_of_sum();
    const torch::Tensor lengths = head_rows_.norm(2, 1) + underflows;
    const torch::Tensor both_lengths = of_both(lengths);
    const torch::Tensor distances =
        distances_from(head_rows_, classes.squeeze(1), both_lengths) + underflows;

    Bound size = x.size();
    size.at_row += beside;
    const double share = x.error_of_sum();
    const auto longest = lengths.max().maximum(head.weight.norm(2, 1).max()).item<double>();
    x.keep_finite((size * longest + head.bias.abs().max()) * (1 + share));

    const torch::Tensor doubt = distances * x.error.at_row + share * size.at_row * both_lengths +
                                of_both(share * head.bias.abs() + underflows * (1 + gains));
    const torch::Tensor reach =
        distances * (x.stretch + x.error.per_move) + share * size.per_move * both_lengths;
    const torch::Tensor radii = ((top - logits - doubt) / reach).scatter(1, classes, HUGE_VAL);
    return radii.amin(1).minimum(x.limit.squeeze(1)).nan_to_num(0).clamp_min(0);
  }

  Arithmetic rounding_;
  Stack exact_;
  std::vector<double> norms_;
  torch::Tensor head_rows_;

  /// The length of the further terms that the first layer sums for sparse rows.
  double at_zero_;
};

} // namespace

std::function<at::Tensor(const at::Tensor&)> make_certifier(const Stack& classifier) {
  return std::bind_front(&Certifier::radii, Certifier(classifier));
}

} // namespace liestack::detail
