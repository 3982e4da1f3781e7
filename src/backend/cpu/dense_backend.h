#pragma once

#include "backend/cpu/cpu_backend.h"

namespace liestack::detail {

/// Real matrices on the CPU, one after another in memory, each by rows or by columns.
class DenseBackend : public CpuBackend {
 public:
  [[nodiscard]] BatchLimits limits() const override;
  at::Tensor arrange(const at::Tensor& matrices, const at::Tensor& like) override;
  void multiply(const at::Tensor& out, const Term& base, c10::ArrayRef<Product> products,
                Symmetry symmetry) override;
  at::Tensor adjoint(const at::Tensor& square) override;
  void zero_if_below(const at::Tensor& matrices, double share,
                     const at::Tensor& yardstick) override;
  Measurement frobenius_norm(const at::Tensor& matrices) override;
  Measurement norm_bound(const at::Tensor& hermitian) override;
  Measurement probe_drift(const at::Tensor& x) override;
  Measurement probe_scaled_drift(const at::Tensor& x, const at::Tensor& factors) override;

 protected:
  at::Tensor empty(const at::Tensor& like, int64_t rows, int64_t columns) override;
  void set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) override;
};

} // namespace liestack::detail
