#pragma once

#include <ATen/core/Tensor.h>
#include <torch/arg.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
} // namespace torch::nn

namespace liestack {

/// Options for `make_orthonormal` and `make_orthogonal`.
struct OrthonormalOptions {
  /// How many matrices the weight holds, each constrained on its own. They are the slices of a
  /// weight shaped `[stack, rows, ...]`, and otherwise equal blocks of its rows (attention heads).
  /// By default, as many as the weight is already tagged with, or else one.
  OrthonormalOptions& stack(std::optional<int64_t> count) {
    stack_ = count;
    blocks_.clear();
    return *this;
  }

  /// The rows of each block, where they differ: `stack({64, 16, 16})` for the fused queries, keys
  /// and values of grouped-query attention.
  OrthonormalOptions& stack(std::vector<int64_t> blocks) {
    stack_ = std::ssize(blocks);
    blocks_ = std::move(blocks);
    return *this;
  }

  OrthonormalOptions& stack(std::initializer_list<int64_t> blocks) {
    return stack(std::vector(blocks));
  }

  [[nodiscard]] const std::optional<int64_t>& stack() const { return stack_; }
  [[nodiscard]] const std::vector<int64_t>& blocks() const { return blocks_; }

  /// Whether the weight is stored as `[in, out]`, as in GPT-2, or as `[stack, in, out]`. Its
  /// columns then count as its rows. By default, as it is already tagged, or else false.
  TORCH_ARG(std::optional<bool>, transposed);

  /// 1 or −1, for real square matrices. No geodesic changes the sign of their determinant, so the
  /// start decides whether they are rotations or reflections. By default they keep their sign.
  /// With learnt lengths it sets only the start, since a length can pass through zero.
  TORCH_ARG(std::optional<int64_t>, determinant);

 private:
  std::optional<int64_t> stack_;
  std::vector<int64_t> blocks_;
};

/// Moves `weight`, in place, to the nearest orthonormal matrix and tags it, so that the Stiefel
/// optimizers keep it orthonormal. A weight that is orthonormal to rounding is left bit for bit.
/// Any other one changes, so this can ruin a pretrained model.
///
/// The weight is read as `size(0)` rows by the rest, and its shorter side is the orthonormal one.
/// The tag is the tensor's `name()`: it survives `to`, `torch::load` and freezing, but is neither
/// saved by `torch::save` nor cloned. So `weight` must be the parameter itself: a view of one, or
/// the result of its `data()` or `detach()`, is refused.
void make_orthonormal(const at::Tensor& weight, const OrthonormalOptions& options = {});

/// The same, but it also refuses a temporary, whose tag would be gone at once.
void make_orthonormal(at::Tensor&& weight, const OrthonormalOptions& options = {});

/// As `make_orthonormal`, but each vector keeps the length that it has, and the optimizers then
/// learn it. In a square matrix the vectors are the rows. A vector of zeros is refused.
void make_orthogonal(const at::Tensor& weight, const OrthonormalOptions& options = {});
void make_orthogonal(at::Tensor&& weight, const OrthonormalOptions& options = {});

/// Says which weights of a module to tag. It is a function of a parameter's name, as in
/// `named_parameters()`, or of its name and its tensor. By default it takes all.
class WeightFilter {
 public:
  WeightFilter() = default;

  template <std::predicate<const std::string&, const at::Tensor&> Test>
  WeightFilter(Test test) : test_(std::move(test)) {}

  template <std::predicate<const std::string&> Test>
  WeightFilter(Test test)
      : test_([=](const std::string& name, const at::Tensor&) mutable { return test(name); }) {}

  bool operator()(const std::string& name, const at::Tensor& weight) const {
    return !test_ || test_(name, weight);
  }

 private:
  std::function<bool(const std::string&, const at::Tensor&)> test_;
};

/// Tags the weights of all linear, convolutional, recurrent and attention layers in `module`, and
/// returns their names. Each group of a convolution, each gate, and each head's query, key and
/// value is a matrix of its own. Other layers are known by what they hold: a `weight` with its
/// `bias`, or stacks of experts. Frozen weights, embeddings and what is tied to them, norms and
/// biases are left alone, and one warning names any other matrix that stays free. If there is no
/// weight to tag, or one cannot be tagged, such as one of zeros, it throws and changes none.
std::vector<std::string> make_orthogonal(torch::nn::Module& module,
                                         const WeightFilter& filter = {});

/// The same with vectors of length 1. In attention, all heads then form one query, one key and one
/// value matrix.
std::vector<std::string> make_orthonormal(torch::nn::Module& module,
                                          const WeightFilter& filter = {});

/// Whether `weight` carries the tag of `make_orthonormal`.
bool is_tagged_orthonormal(const at::Tensor& weight);

/// Whether it carries that of `make_orthogonal`.
bool is_tagged_orthogonal(const at::Tensor& weight);

/// Removes either tag, if there is one, and marks `weight` as meant to be free. The values stay.
/// The optimizers never take a weight with that mark for one that has lost its tag.
void untag_orthonormal(const at::Tensor& weight);

/// The same for each matrix among the parameters of `module`.
void untag_orthonormal(torch::nn::Module& module);

/// Gives each tensor of `to` the tag, or the lack of one, of its counterpart in `from`:
/// `copy_orthonormal_tags(model->parameters(), clone->parameters())`.
void copy_orthonormal_tags(const std::vector<at::Tensor>& from, const std::vector<at::Tensor>& to);

/// max |XᴴX − I| over the matrices of `weight`, computed in double precision. Under the tag of
/// `make_orthogonal`, X has the vectors scaled to length 1.
double orthogonality_error(const at::Tensor& weight);

} // namespace liestack
