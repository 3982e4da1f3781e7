#include "liestack/nn/orthogonal_conv.h"

#include "nn/conv/orthogonal_convolution.h"

namespace liestack {

template <size_t D>
OrthogonalConvImpl<D>::OrthogonalConvImpl(OrthogonalConvOptions<D> options)
    : torch::nn::Cloneable<OrthogonalConvImpl>(c10::str("liestack::OrthogonalConv", D, "d")),
      options(std::move(options)) {
  OrthogonalConvImpl::reset();
}

template <size_t D> void OrthogonalConvImpl<D>::reset() {
  const auto list = [](at::IntArrayRef sizes) { return sizes.vec(); };
  const auto* given = std::get_if<torch::ExpandingArray<D>>(&options.padding());
  const bool is_valid = std::holds_alternative<torch::enumtype::kValid>(options.padding());
  const bool has_zeros = std::holds_alternative<torch::enumtype::kZeros>(options.padding_mode());
  convolution_ = std::make_shared<detail::OrthogonalConvolution>(detail::ConvArguments{
      options.in_channels(), options.out_channels(), list(options.kernel_size()),
      list(options.stride()), list(options.dilation()),
      given != nullptr ? list(*given) : std::vector<int64_t>(is_valid ? D : 0), options.groups(),
      has_zeros ? detail::Border::Zeros : detail::Border::Circular});
  const auto registered = [this](const char* name, const torch::Tensor& value) {
    return this->register_parameter(name, value, /*requires_grad=*/value.defined());
  };
  const auto factors = convolution_->new_factors({});
  filters = registered("filters", factors[0]);
  shifts = registered("shifts", factors[1]);
  lift = registered("lift", factors[2]);
  bias = registered("bias",
                    options.bias() ? filters.new_zeros({options.out_channels()}) : torch::Tensor());
}

template <size_t D> void OrthogonalConvImpl<D>::pretty_print(std::ostream& stream) const {
  stream << this->name() << "(" << options.in_channels() << ", " << options.out_channels()
         << ", kernel_size=" << options.kernel_size() << ", stride=" << options.stride() << ")";
}

template <size_t D> torch::Tensor OrthogonalConvImpl<D>::forward(const torch::Tensor& input) {
  return convolution_->forward(input, {filters, shifts, lift}, bias);
}

template <size_t D> torch::Tensor OrthogonalConvImpl<D>::kernel() const {
  return convolution_->kernel({filters, shifts, lift});
}

template class OrthogonalConvImpl<1>;
template class OrthogonalConvImpl<2>;

} // namespace liestack
