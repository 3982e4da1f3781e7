#include "liestack/nn/noise.h"

#include "backend/cpu/vectorize.h"
#include "nn/random/sampling.h"
#include "nn/rbm/fused_sigmoid.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randperm.h>

#include <bit>
#include <numbers>
#include <vector>

namespace liestack {
namespace {

/// A tensor of integers that computes as the unsigned `Word` does, so that each hash is written
/// once.
template <typename Word> struct Words {
  static int64_t as_signed(Word word) { return std::bit_cast<std::make_signed_t<Word>>(word); }

  Words operator+(Word term) const { return {tensor + as_signed(term)}; }
  Words operator*(Word factor) const { return {tensor * as_signed(factor)}; }
  Words operator|(Word mask) const { return {tensor | as_signed(mask)}; }
  Words operator^(const Words& other) const { return {tensor ^ other.tensor}; }
  Words operator>>(unsigned places) const {
    return {tensor.bitwise_right_shift(static_cast<int>(places))
                .bitwise_and_(as_signed(~Word{0} >> places))};
  }

  at::Tensor tensor;
};

// The output function of SplitMix64.
template <typename Word> Word scramble64(Word x) {
  x = x + 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

// An odd number below 2²⁴ from a 32-bit hash, since vector units multiply that width.
template <typename Word> Word odd_draw(Word x) {
  x = (x ^ (x >> 16U)) * 0x21f0aaadU;
  x = (x ^ (x >> 15U)) * 0x735a2d97U;
  return (x >> 8U) | 1U;
}

constexpr float kDrawScale = 0x1p-24F;

at::ScalarType draw_type(const at::Tensor& like) {
  return like.dtype() == at::kDouble ? at::kDouble : at::kFloat;
}

int64_t columns_of(const at::Tensor& like) {
  return like.dim() == 0 ? 1 : std::max<int64_t>(1, like.size(-1));
}

bool draws_in_a_loop(const at::Tensor& like) {
  return like.is_cpu() && detail::processor().has_own_backends;
}

} // namespace

/// Entry (i, j) is drawn from the sum of a key of row i and a key of column j.
struct detail::Draw {
  // A CPU tensor whose entries are fill(T{}, offset, row, column, uniform number).
  template <typename Fill> at::Tensor in_a_loop(const Fill& fill) const {
    at::Tensor out = at::empty(like.sizes(), draw_type(like));
    const int64_t columns = columns_of(like);
    std::vector<uint32_t> column_keys(columns);
    for (int64_t j = 0; j < columns; ++j) {
      column_keys[j] = scramble64<uint64_t>(noise.key_ - 1 - j);
    }
    with_element_type(out, [&]<typename T>(T) {
      T* data = out.data_ptr<T>();
      for_each_item(out.numel() / columns, columns, [&](int64_t i) {
        const uint32_t row_key = scramble64<uint64_t>(noise.key_ + noise.first_row_ + i);
        const uint32_t* keys = column_keys.data();
        const int64_t start = i * columns;
#pragma omp simd
        for (int64_t j = 0; j < columns; ++j) {
          const auto drawn = static_cast<int32_t>(odd_draw(row_key + keys[j]));
          data[start + j] = fill(T{}, start + j, i, j, static_cast<float>(drawn) * kDrawScale);
        }
      });
    });
    return out;
  }

  // The uniform numbers, as float32 or float64, made where `like` is.
  [[nodiscard]] at::Tensor uniform() const {
    if (draws_in_a_loop(like)) {
      return in_a_loop([](auto, int64_t, int64_t, int64_t, float u) { return u; });
    }
    const int64_t columns = columns_of(like);
    const int64_t rows = like.numel() / columns;
    const auto integers = at::device(like.device()).dtype(at::kLong);
    const at::Tensor places =
        at::cat({at::arange(noise.first_row_, noise.first_row_ + rows, integers),
                 at::arange(-1, -1 - columns, -1, integers)});
    const at::Tensor keys = scramble64(Words<uint64_t>{places} + noise.key_).tensor.to(at::kInt);
    const Words<uint32_t> sums{keys.slice(0, 0, rows).unsqueeze(1) + keys.slice(0, rows)};
    return odd_draw(sums).tensor.to(draw_type(like)).mul_(kDrawScale).view(like.sizes());
  }

  const Noise& noise;
  const at::Tensor& like;
};

Noise::Noise(uint64_t seed) : key_(scramble64(seed)) {}

Noise Noise::from_torch() {
  return Noise(at::empty({}, at::kLong).random_().item<int64_t>());
}

Noise Noise::fork(int64_t index) const {
  return Noise(key_ ^ scramble64<uint64_t>(index)).from_row(first_row_);
}

Noise Noise::from_row(int64_t row) const {
  Noise shard = *this;
  shard.first_row_ = row;
  return shard;
}

at::Tensor Noise::uniform_like(const at::Tensor& like) const {
  return detail::Draw{*this, like}.uniform().to(like.dtype());
}

at::Tensor Noise::normal_like(const at::Tensor& like) const {
  const at::Tensor centred = detail::Draw{*this, like}.uniform().mul_(2).sub_(1);
  return centred.erfinv_().mul_(std::numbers::sqrt2).to(like.dtype());
}

at::Tensor Noise::dropout_mask_like(const at::Tensor& like, double rate) const {
  const detail::Draw draw{*this, like};
  const auto mask = [rate]<typename T>(T, int64_t, int64_t, int64_t, float u) {
    return u < static_cast<float>(rate) ? T{0} : static_cast<T>(1 / (1 - rate));
  };
  return (draws_in_a_loop(like) ? draw.in_a_loop(mask)
                                : draw.uniform().ge_(static_cast<float>(rate)).mul_(1 / (1 - rate)))
      .to(like.dtype());
}

at::Tensor Noise::permutation(int64_t count) const {
  return at::randperm(count, at::make_generator<at::CPUGeneratorImpl>(key_));
}

at::Tensor detail::sigmoid_and_sample(const Noise& noise, const at::Tensor& input,
                                      const at::Tensor& bias, const at::Tensor& factors) {
  if (!is_plain(input) || !input.is_contiguous() || !is_plain(bias) ||
      bias.dtype() != input.dtype() || bias.sizes() != at::IntArrayRef{input.size(-1)}) {
    (factors.defined() ? input.mul_(factors.unsqueeze(1)) : input).add_(bias).sigmoid_();
    return noise.uniform_like(input).lt_(input);
  }
  const auto with = [&](const auto& factor_of) {
    return Draw{noise, input}.in_a_loop(
        [factor_of, inputs = input.data_ptr(), biases = bias.const_data_ptr()]<typename T>(
            T, int64_t offset, int64_t row, int64_t column, float u) {
          T& entry = static_cast<T*>(inputs)[offset];
          entry = sigmoid((factor_of(T{}, row) * entry) + static_cast<const T*>(biases)[column]);
          return u < entry ? T{1} : T{0};
        });
  };
  if (!factors.defined()) {
    return with([]<typename T>(T, int64_t) { return T{1}; });
  }
  const at::Tensor each = factors.to(input.dtype()).contiguous();
  return with([data = each.const_data_ptr()]<typename T>(T, int64_t row) {
    return static_cast<const T*>(data)[row];
  });
}

} // namespace liestack
