#pragma once

#include "backend/measurement.h"

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace liestack::detail {

/// weight · matrix
struct Term {
  double weight = 0;
  at::Tensor matrix;
};

/// weight · left · right
struct Product {
  double weight;
  at::Tensor left, right;
};

/// Two batches of one shape and layout.
struct Pair {
  const at::Tensor& left;
  const at::Tensor& right;
};

/// What the caller knows of a square result, so that half of it need not be computed.
enum class Symmetry : int8_t { None = 0, Hermitian = 1, Skew = -1 };

/// How much a backend takes at once, in entries.
struct BatchLimits {
  /// Larger weights are not copied into a batch with others.
  int64_t largest_joined;

  /// A batch is stepped in pieces of about this size.
  int64_t piece;

  /// Whether pieces are queued on a device, so that each read of a number is a wait.
  bool is_queued;
};

/// The operations that a step is written in, on count×rows×columns tensors. The operands of an
/// operation on entries have one layout: each is from `arrange` or from this backend.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual BatchLimits limits() const = 0;

  /// `matrices` in the layout that suits this backend for `like`: themselves, or a copy.
  virtual at::Tensor arrange(const at::Tensor& matrices, const at::Tensor& like) = 0;

  /// Writes what `arrange` gave back to the `matrices` that it was given.
  virtual void put_back(const at::Tensor& matrices, const at::Tensor& arranged);

  /// Uninitialised memory with the layout of `like`.
  at::Tensor empty_like(const at::Tensor& like) { return empty_like(like, like.scalar_type()); }

  /// out = Σ terms + identity · I. Only the first term may be `out` itself.
  virtual void assign(const at::Tensor& out, c10::ArrayRef<Term> terms, double identity = 0) = 0;

  /// out = base + Σ products. The base may be `out` itself, or absent.
  virtual void multiply(const at::Tensor& out, const Term& base, c10::ArrayRef<Product> products,
                        Symmetry symmetry = Symmetry::None) = 0;

  /// The conjugate transposes of square matrices.
  virtual at::Tensor adjoint(const at::Tensor& square) = 0;

  /// out = keep · out + weight · values², by entry and with complex numbers as real pairs.
  virtual void add_squares(const at::Tensor& out, double keep, double weight,
                           const at::Tensor& values) = 0;

  /// out = max(out, values), likewise.
  virtual void raise_to(const at::Tensor& out, const at::Tensor& values) = 0;

  /// out = values / (√squares + offset), likewise. `out` is neither of the others.
  virtual void divide_by_root(const at::Tensor& out, const at::Tensor& values,
                              const at::Tensor& squares, double offset) = 0;

  /// For each pair, the real parts of the inner products of matching columns, as count×1×columns.
  virtual c10::SmallVector<at::Tensor, 3> column_products(c10::ArrayRef<Pair> pairs) = 0;

  /// out = matrices · diag(factors), for `factors` laid out like those products. `out` may be
  /// `matrices`.
  virtual void scale_columns(const at::Tensor& out, const at::Tensor& matrices,
                             const at::Tensor& factors) = 0;

  /// squareᵢⱼ /= termsᵢ + termsⱼ, likewise.
  virtual void divide_by_pair_sums(const at::Tensor& square, const at::Tensor& terms) = 0;

  /// Zeroes each of `matrices` whose Frobenius norm is at most `share` of that of its `yardstick`.
  virtual void zero_if_below(const at::Tensor& matrices, double share,
                             const at::Tensor& yardstick) = 0;

  /// The largest Frobenius norm. It is infinite if its square overflows.
  virtual Measurement frobenius_norm(const at::Tensor& matrices) = 0;

  /// An upper bound on the spectral norm of Hermitian matrices: the less of the 1-norm, which suits
  /// a flat spectrum, and the Frobenius norm, which suits a low rank.
  virtual Measurement norm_bound(const at::Tensor& hermitian) = 0;

  /// max |xᴴx·v − v| for the fixed v of `probe_entry`: finds drift in O(mn), without forming xᴴx.
  virtual Measurement probe_drift(const at::Tensor& x) = 0;

  /// The same for x · diag(factors).
  virtual Measurement probe_scaled_drift(const at::Tensor& x, const at::Tensor& factors);

  /// Frees the memory that nothing has used since the last call.
  virtual void release_unused() {}

  /// Σ terms + identity · I
  at::Tensor sum(c10::ArrayRef<Term> terms, double identity = 0);

  /// base + Σ products
  at::Tensor product(c10::ArrayRef<Product> products, Symmetry symmetry = Symmetry::None,
                     const Term& base = {});

  /// xᴴx − I. Its rounding becomes the weight's drift, so long sums are taken in parts, or in
  /// double precision.
  at::Tensor gram_less_identity(const at::Tensor& x);

 protected:
  /// Uninitialised matrices of that size, as many as `like` has and of its type.
  virtual at::Tensor empty(const at::Tensor& like, int64_t rows, int64_t columns) = 0;

  virtual at::Tensor empty_like(const at::Tensor& like, at::ScalarType type) = 0;

  /// Sets the diagonal of `gram` to the squared lengths of the columns of `x`, less 1, summed in
  /// double precision.
  virtual void set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) = 0;
};

/// Entry j of the drift probe. The sizes lie between ½ and 1.5, in no pattern that an overwritten
/// weight could share.
inline double probe_entry(int64_t j) {
  const double turns = static_cast<double>(j) * 0.6180339887498949;
  const double fraction = turns - std::floor(turns);
  return fraction < 0.5 ? fraction - 1.5 : fraction;
}

/// The type in which to multiply `matrices` that serve only a direction, and never the constraint:
/// bfloat16 where that is faster, and otherwise their own.
at::ScalarType direction_type(const at::Tensor& matrices);

/// One backend of each kind, with the memory that it keeps. One thread uses it at a time.
class Backends {
 public:
  /// The fastest for `count` matrices of that size.
  Backend& choose(const at::TensorOptions& options, int64_t count, int64_t rows, int64_t columns);

  Backend& choose(const at::Tensor& matrices) {
    return choose(matrices.options(), matrices.size(0), matrices.size(1), matrices.size(2));
  }

  void release_unused();

 private:
  std::unique_ptr<Backend> tensor_, dense_, interleaved_;
};

} // namespace liestack::detail
