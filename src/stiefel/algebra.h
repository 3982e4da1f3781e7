#pragma once

#include "stiefel/measurement.h"

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace liestack::detail {

/// weight · matrix
struct Term {
  double weight;
  const at::Tensor& matrix;
};

/// weight · left · right
struct Product {
  double weight;
  const at::Tensor& left;
  const at::Tensor& right;
};

enum class Symmetry : int8_t { Hermitian = 1, Skew = -1 };

/// The operations that a step is written in, on matrices or batches of them.
///
/// Each has a tensor version, for any device and type, and most have a fused one for real tensors
/// on the CPU (fused.h). There, results reuse the memory of earlier results that nobody holds.
class Algebra {
 public:
  /// Without `fuse`, only the tensor versions run: the oracle for the fused ones.
  explicit Algebra(bool fuse = true) : fuse_(fuse) {}

  /// Whether `tensor` takes the fused versions.
  [[nodiscard]] bool fuses(const at::Tensor& tensor) const;

  /// Whether `tensor` takes them in one pass with `other`.
  [[nodiscard]] bool fuses(const at::Tensor& tensor, const at::Tensor& other) const;

  /// Uninitialised memory with the layout of `like`.
  at::Tensor scratch_like(const at::Tensor& like);

  /// Frees the memory that nothing has used since the last call.
  void release_unused();

  /// Σ terms + identity · I
  at::Tensor sum(std::initializer_list<Term> terms, double identity = 0);

  /// out = Σ terms + identity · I. Only the first term may be `out` itself.
  void assign(const at::Tensor& out, std::initializer_list<Term> terms, double identity = 0) const;

  at::Tensor product(const Product& product);

  /// out = keep · out + product
  void add_product(const at::Tensor& out, const Product& product, double keep = 1) const;

  /// Σ products, which the caller knows to have `symmetry`: about half is computed.
  at::Tensor mirrored(Symmetry symmetry, std::initializer_list<Product> products);

  /// xᴴx − I. Its rounding becomes the weight's drift, so long sums are taken in double precision.
  at::Tensor gram_less_identity(const at::Tensor& x);

  /// The conjugate transpose of a square matrix, laid out for `sum`.
  at::Tensor adjoint(const at::Tensor& square);

  /// An upper bound on the spectral norm of Hermitian matrices; NaN if they hold one.
  [[nodiscard]] Measurement norm_bound(const at::Tensor& hermitian) const;

  /// Σ |entry|²
  [[nodiscard]] Measurement squared_norm(const at::Tensor& tensor) const;

  /// max |xᴴx·v − v| for a fixed generic v: finds drift in O(mn), without forming xᴴx.
  [[nodiscard]] Measurement probe_drift(const at::Tensor& x) const;

 private:
  [[nodiscard]] bool fuses_by_matrix(const at::Tensor& x) const;
  at::Tensor scratch(at::IntArrayRef sizes, at::IntArrayRef strides,
                     const at::TensorOptions& options);
  at::Tensor scratch_for(const Product& product);

  bool fuse_;
  std::vector<at::Tensor> used_, unused_;
};

} // namespace liestack::detail
