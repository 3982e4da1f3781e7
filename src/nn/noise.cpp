#include "liestack/nn/noise.h"

#include "nn/fused_sigmoid.h"
#include "support/vectorize.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randperm.h>

#include <numbers>
#include <vector>

namespace liestack {
namespace {

// The output function of SplitMix64.
uint64_t scramble64(uint64_t x) {
  x += 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

// A 32-bit hash, since vector units multiply that width, scaled to an odd multiple of 2⁻²⁴.
float uniform_from(uint32_t x) {
  x = (x ^ (x >> 16U)) * 0x21f0aaadU;
  x = (x ^ (x >> 15U)) * 0x735a2d97U;
  return static_cast<float>(static_cast<int32_t>((x >> 8U) | 1U)) * 0x1p-24F;
}

} // namespace

Noise::Noise(uint64_t seed) : key_(scramble64(seed)) {}

Noise Noise::from_torch() {
  return Noise(at::empty({}, at::kLong).random_().item<int64_t>());
}

Noise Noise::fork(int64_t index) const {
  return Noise(key_ ^ scramble64(index)).from_row(first_row_);
}

Noise Noise::from_row(int64_t row) const {
  Noise shard = *this;
  shard.first_row_ = row;
  return shard;
}

// A CPU tensor whose entries are fill(T{}, offset, column, uniform number).
template <typename Fill> at::Tensor Noise::draw(const at::Tensor& like, const Fill& fill) const {
  at::Tensor out = at::empty(like.sizes(), like.dtype() == at::kDouble ? at::kDouble : at::kFloat);
  const int64_t columns = like.dim() == 0 ? 1 : std::max<int64_t>(1, like.size(-1));
  std::vector<uint32_t> column_keys(columns);
  for (int64_t j = 0; j < columns; ++j) {
    column_keys[j] = scramble64(key_ - 1 - j);
  }
  detail::with_element_type(out, [&]<typename T>(T) {
    T* data = out.data_ptr<T>();
    detail::for_each_item(out.numel() / columns, columns, [&](int64_t i) {
      const uint32_t row_key = scramble64(key_ + first_row_ + i);
      const uint32_t* keys = column_keys.data();
      const int64_t start = i * columns;
#pragma omp simd
      for (int64_t j = 0; j < columns; ++j) {
        data[start + j] = fill(T{}, start + j, j, uniform_from(row_key + keys[j]));
      }
    });
  });
  return out;
}

at::Tensor Noise::uniform_like(const at::Tensor& like) const {
  return draw(like, [](auto, int64_t, int64_t, float u) { return u; }).to(like.options());
}

at::Tensor Noise::normal_like(const at::Tensor& like) const {
  const at::Tensor centred =
      draw(like, [](auto, int64_t, int64_t, float u) { return (2 * u) - 1; });
  return centred.to(like.device()).erfinv_().mul_(std::numbers::sqrt2).to(like.dtype());
}

at::Tensor Noise::dropout_mask_like(const at::Tensor& like, double rate) const {
  const auto mask = [rate]<typename T>(T, int64_t, int64_t, float u) {
    return u < static_cast<float>(rate) ? T{0} : static_cast<T>(1 / (1 - rate));
  };
  return draw(like, mask).to(like.options());
}

at::Tensor Noise::sigmoid_and_sample_(const at::Tensor& input, const at::Tensor& bias) const {
  if (!detail::is_plain(input) || !input.is_contiguous() || !detail::is_plain(bias) ||
      bias.dtype() != input.dtype() || bias.sizes() != at::IntArrayRef{input.size(-1)}) {
    input.add_(bias).sigmoid_();
    return uniform_like(input).lt_(input);
  }
  return draw(input, [inputs = input.data_ptr(), biases = bias.const_data_ptr()]<typename T>(
                         T, int64_t offset, int64_t column, float u) {
    T& entry = static_cast<T*>(inputs)[offset];
    entry = detail::sigmoid(entry + static_cast<const T*>(biases)[column]);
    return u < entry ? T{1} : T{0};
  });
}

at::Tensor Noise::permutation(int64_t count) const {
  return at::randperm(count, at::make_generator<at::CPUGeneratorImpl>(key_));
}

} // namespace liestack
