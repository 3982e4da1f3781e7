#include "nn/lipschitz/link.h"

#include "liestack/stiefel/tag.h"
#include "nn/lipschitz/max_min.h"
#include "stiefel/tag/tag_storage.h"

#include <torch/types.h>

#include <cfloat>
#include <map>

namespace liestack::detail {
namespace {

at::Tensor in_float64(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.to(at::kDouble) : tensor;
}

// Of the bias in one row of `result`.
double length_in_row(const at::Tensor& bias, const at::Tensor& result) {
  const int64_t copies = bias.defined() ? result[0].numel() / bias.numel() : 0;
  return copies > 0 ? in_float64(bias).norm().item<double>() * std::sqrt(copies) : 0;
}

// `apply` gets a copy, since it may work in place.
Link elementwise_link(Map apply, double slope, std::optional<double> size_of_constants) {
  return {[slope](const at::Tensor&) { return slope; },
          [apply = std::move(apply), size_of_constants](Enclosure& x, double stretch) {
            const at::Tensor result = apply(x.values.clone());
            // More than any of torch's activations takes, with its exponential or error function.
            constexpr double kRoundings = 64;
            size_of_constants
                ? x.transform(result, stretch, *size_of_constants * std::sqrt(result[0].numel()),
                              kRoundings)
                : x.activate(result, stretch, /*is_exact=*/true);
          }};
}

} // namespace

Link rearranging_link(Map apply) {
  return elementwise_link(std::move(apply), 1, std::nullopt);
}

Link identity_link(bool drops) {
  Link link = rearranging_link(std::identity());
  link.is_identity = true;
  link.flaw = drops ? "is in training mode: call eval() first" : "";
  return link;
}

Link max_min_link(int64_t dim) {
  return rearranging_link([dim](const at::Tensor& x) {
    TORCH_CHECK(at::maybe_wrap_dim(dim, x.dim()) > 0,
                "it sorts along the batch, and so mixes rows");
    return max_min(x, dim);
  });
}

Link activation_link(const std::string& kind, Map apply, double parameter) {
  if (kind == "ReLU") {
    return rearranging_link(std::move(apply));
  }
  // The largest slopes, rounded up.
  const double size = std::abs(parameter);
  const std::map<std::string, double> slopes{{"ReLU6", 1},
                                             {"Hardtanh", 1},
                                             {"LeakyReLU", std::max(1.0, size)},
                                             {"ELU", std::max(1.0, size)},
                                             {"CELU", parameter > 0 ? 1 : HUGE_VAL},
                                             {"SELU", 1.7582},
                                             {"Sigmoid", 0.25},
                                             {"Tanh", 1},
                                             {"Softplus", 1},
                                             {"Softsign", 1},
                                             {"LogSigmoid", 1},
                                             {"GELU", 1.129},
                                             {"SiLU", 1.0999},
                                             {"Mish", 1.0885},
                                             {"Hardswish", 1.5},
                                             {"Hardsigmoid", 0.16667}};
  const double constant = kind == "Softplus"    ? 1 / size
                          : kind == "LeakyReLU" ? 0
                                                : std::max(2.0, size);
  Link link = elementwise_link(std::move(apply), slopes.at(kind), constant);
  if (kind == "Softplus") {
    // It turns linear with a jump of up to e⁻²⁰/β, both here and in the network.
    link.enclose = [smooth = link.enclose, jump = std::exp(-20) / size](Enclosure& x,
                                                                        double slope) {
      smooth(x, slope);
      x.error.at_row += 2 * jump * std::sqrt(x.values[0].numel());
    };
  }
  return link;
}

Link prelu_link(const at::Tensor& slopes) {
  const Map steepest = [slopes](const at::Tensor&) {
    return in_float64(slopes).abs().max().clamp_min(1);
  };
  Link link =
      elementwise_link([slopes](const at::Tensor& x) { return at::prelu(x, in_float64(slopes)); },
                       steepest({}).item<double>(), 0);
  link.stretch_to_train = steepest;
  return link;
}

Link averaging_link(const Map& apply) {
  return {[apply](const at::Tensor& row) { return schur_bound(apply, row); },
          [apply](Enclosure& x, double stretch) {
            const auto terms = static_cast<double>(x.values.size(-1) * x.values.size(-2));
            x.keep_finite(x.size() * terms);
            x.transform(apply(x.values), stretch, 0, terms + 2);
          }};
}

Link batch_norm_link(const at::Tensor& weight, const at::Tensor& bias, const at::Tensor& mean,
                     const at::Tensor& variance, double eps, bool is_training) {
  if (!variance.defined()) {
    return {.stretch = nullptr,
            .enclose = nullptr,
            .flaw = "keeps no running statistics, and so mixes rows"};
  }
  const auto factors = [=] {
    const at::Tensor scales = (in_float64(variance) + eps).rsqrt();
    return weight.defined() ? scales * weight : scales;
  };
  const Map largest = [=](const at::Tensor&) { return factors().abs().max() * (1 + own_error(0)); };
  return {.stretch = [=](const at::Tensor& row) { return largest(row).item<double>(); },
          .enclose =
              [=](Enclosure& x, double stretch) {
                TORCH_CHECK(variance.min().item<double>() + eps >= FLT_MIN,
                            "its variance plus eps may round to 0");
                const at::Tensor result =
                    at::batch_norm(x.values, in_float64(weight), in_float64(bias), in_float64(mean),
                                   in_float64(variance), /*training=*/false, 0, eps, false);
                constexpr double kRoundings = 16;
                x.transform(result, stretch,
                            length_in_row(factors() * mean, result) + length_in_row(bias, result),
                            kRoundings);
              },
          .stretch_to_train = largest,
          .flaw = is_training ? "is in training mode: call eval() first" : ""};
}

Link linear_link(const at::Tensor& weight, const at::Tensor& bias) {
  return {.stretch =
              [=](const at::Tensor&) { return spectral_bound(in_float64(weight)).item<double>(); },
          .enclose =
              [=](Enclosure& x, double stretch) {
                const at::Tensor result =
                    at::linear(x.values, in_float64(weight), in_float64(bias));
                x.multiply(result, {stretch, weight.size(1), stretch, length_in_row(bias, result)});
              },
          .stretch_to_train =
              [=](const at::Tensor& row) {
                return constraint_of(weight).matrices == 1 && is_tagged_orthonormal(weight)
                           ? row.new_ones({})
                           : spectral_bound(in_float64(weight));
              },
          .weight = weight,
          .bias = bias};
}

Link convolution_link(const ConvGeometry& geometry, const std::function<at::Tensor()>& kernel,
                      const at::Tensor& bias, const std::vector<at::Tensor>& orthonormal_factors) {
  const auto stretch = [=](const at::Tensor& row) {
    // The bounds take squares, which must stay within range.
    const at::Tensor given = in_float64(kernel()).detach();
    const double unit = std::exp2(std::logb(given.abs().max().item<double>() + DBL_MIN));
    const at::Tensor weight = given / unit;
    const auto bound = fourier_bound(geometry, weight, row.sizes()).item<double>();
    const bool is_batch = row.dim() == weight.dim();
    return unit *
           (!orthonormal_factors.empty()
                ? bound
                : tightened_bound(
                      bound, [&](const at::Tensor& x) { return geometry.convolve(x, weight, {}); },
                      is_batch ? row : row.unsqueeze(0)));
  };
  // It is a product of the filters and the patches, in which each pixel stands once for each tap.
  const auto enclose = [=](Enclosure& x, double norm) {
    const at::Tensor weight = in_float64(kernel());
    TORCH_CHECK(x.values.dim() == weight.dim(), "it takes the rows for channels");
    const at::Tensor filters = weight.flatten(1).unflatten(0, {geometry.groups, -1});
    const double copies =
        most_repeats(geometry, x.values.sizes()) * static_cast<double>(weight[0][0].numel());
    const at::Tensor result = geometry.convolve(x.values, weight, in_float64(bias));
    x.multiply(result,
               {norm, filters.size(2), spectral_bound(filters).item<double>() * std::sqrt(copies),
                length_in_row(bias, result)});
  };
  const auto keeps_its_tag = [](const at::Tensor& factor) {
    return !factor.defined() || is_tagged_orthonormal(factor);
  };
  const bool is_orthogonal =
      !orthonormal_factors.empty() && std::ranges::all_of(orthonormal_factors, keeps_its_tag);
  return {stretch, enclose, [=](const at::Tensor& row) {
            return is_orthogonal ? row.new_ones({})
                                 : fourier_bound(geometry, in_float64(kernel()), row.sizes());
          }};
}

} // namespace liestack::detail
