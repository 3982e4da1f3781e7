#include "nn/rbm/path.h"

#include "nn/rbm/kernels.h"

namespace liestack::detail {
namespace {

at::Tensor in_float32(const at::Tensor& tensor) {
  return tensor.detach().to(at::kFloat);
}

} // namespace

AnnealingPath::AnnealingPath(const RBMImpl& rbm, const at::Tensor& base, int64_t rows)
    : visible_side_(visible_side(rbm.options)), hidden_side_(hidden_side(rbm.options)),
      base_(in_float32(base)), hidden_bias_(in_float32(rbm.hidden_bias)),
      no_bias_(at::zeros_like(hidden_bias_)), couplings_(in_float32(rbm.weight), rows) {
  if (rbm.log_variance.defined()) {
    base_precision_ = in_float32(rbm.log_variance).exp();
    base_ = base_ * base_precision_.sqrt();
  }
  bias_change_ = in_float32(rbm.visible_bias) - base_;
}

at::Tensor AnnealingPath::base_log_partition() const {
  const at::Tensor base = base_.to(at::kDouble);
  const at::Tensor of_hidden = log_normalizer(hidden_side_, no_bias_.to(at::kDouble));
  if (!base_precision_.defined()) {
    return of_hidden + log_normalizer(visible_side_, base);
  }
  const at::Tensor spread = base_precision_.to(at::kDouble).rsqrt();
  return of_hidden + log_normalizer(visible_side_, base * spread) + spread.log().sum();
}

Activity AnnealingPath::visible(const at::Tensor& hidden, const at::Tensor& betas,
                                const Noise& noise) const {
  const at::Tensor change = couplings_.to_visible(hidden).add_(bias_change_);
  if (!base_precision_.defined()) {
    return fire(visible_side_, change, base_, noise, betas);
  }
  const at::Tensor precision = base_precision_.addcmul(betas.unsqueeze(1), 1 - base_precision_);
  const at::Tensor mean = base_.addcmul(betas.unsqueeze(1), change).div_(precision);
  return {mean, mean.addcdiv(noise.normal_like(mean), precision.sqrt())};
}

at::Tensor AnnealingPath::input(const at::Tensor& visible) const {
  return couplings_.to_hidden(visible).add_(hidden_bias_);
}

at::Tensor AnnealingPath::hidden(const at::Tensor& input, const at::Tensor& betas,
                                 const Noise& noise) const {
  return fire(hidden_side_, input, no_bias_, noise, betas).state;
}

at::Tensor AnnealingPath::gain(const at::Tensor& visible, const at::Tensor& input,
                               const at::Tensor& from, const at::Tensor& to) const {
  const at::Tensor slope = visible.mv(bias_change_);
  if (base_precision_.defined()) {
    slope.addmv_(visible.square(), base_precision_ - 1, 1, 0.5);
  }
  const at::Tensor of_hidden = hidden_side_.units == Units::Bernoulli
                                   ? softplus_gain(input, from, to)
                                   : input.square().sum(1).mul_((to - from) * (to + from) / 2);
  return of_hidden.addcmul_(slope, to - from);
}

} // namespace liestack::detail
