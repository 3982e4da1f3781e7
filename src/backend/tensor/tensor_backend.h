#pragma once

#include "backend/backend.h"

namespace liestack::detail {

/// LibTorch's own operations, for any device and type, and the oracle for the other backends. On a
/// GPU a call costs more than its arithmetic, so each function makes as few as it can.
class TensorBackend : public Backend {
 public:
  [[nodiscard]] BatchLimits limits() const override;
  at::Tensor arrange(const at::Tensor& matrices, const at::Tensor& like) override;
  void assign(const at::Tensor& out, c10::ArrayRef<Term> terms, double identity) override;
  void multiply(const at::Tensor& out, const Term& base, c10::ArrayRef<Product> products,
                Symmetry symmetry) override;
  at::Tensor adjoint(const at::Tensor& square) override;
  void add_squares(const at::Tensor& out, double keep, double weight,
                   const at::Tensor& values) override;
  void raise_to(const at::Tensor& out, const at::Tensor& values) override;
  void divide_by_root(const at::Tensor& out, const at::Tensor& values, const at::Tensor& squares,
                      double offset) override;
  c10::SmallVector<at::Tensor, 3> column_products(c10::ArrayRef<Pair> pairs) override;
  void scale_columns(const at::Tensor& out, const at::Tensor& matrices,
                     const at::Tensor& factors) override;
  void divide_by_pair_sums(const at::Tensor& square, const at::Tensor& terms) override;
  void zero_if_below(const at::Tensor& matrices, double share,
                     const at::Tensor& yardstick) override;
  Measurement frobenius_norm(const at::Tensor& matrices) override;
  Measurement norm_bound(const at::Tensor& hermitian) override;
  Measurement probe_drift(const at::Tensor& x) override;

 protected:
  at::Tensor empty(const at::Tensor& like, int64_t rows, int64_t columns) override;
  at::Tensor empty_like(const at::Tensor& like, at::ScalarType type) override;
  void set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) override;

 private:
  const at::Tensor& probe_for(const at::Tensor& x);

  std::vector<at::Tensor> probes_;
};

} // namespace liestack::detail
