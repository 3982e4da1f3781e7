#pragma once

#include "backend/backend.h"
#include "backend/cpu/scratch.h"

namespace liestack::detail {

/// What the CPU's backends share: their memory, and the operations on entries, each one vectorised
/// pass over gapless float32 or float64 tensors.
class CpuBackend : public Backend {
 public:
  void assign(const at::Tensor& out, c10::ArrayRef<Term> terms, double identity) override;
  void add_squares(const at::Tensor& out, double keep, double weight,
                   const at::Tensor& values) override;
  void raise_to(const at::Tensor& out, const at::Tensor& values) override;
  void divide_by_root(const at::Tensor& out, const at::Tensor& values, const at::Tensor& squares,
                      double offset) override;
  c10::SmallVector<at::Tensor, 3> column_products(c10::ArrayRef<Pair> pairs) override;
  void scale_columns(const at::Tensor& out, const at::Tensor& matrices,
                     const at::Tensor& factors) override;
  void divide_by_pair_sums(const at::Tensor& square, const at::Tensor& terms) override;
  void release_unused() override { scratch_.release_unused(); }

 protected:
  at::Tensor empty_like(const at::Tensor& like, at::ScalarType type) override;

  /// What `multiply` keeps of `out`, once that holds the base.
  double start_from(const at::Tensor& out, const Term& base);

  Scratch scratch_;
};

/// Whether an index has the same place in the memory of both.
bool are_laid_out_alike(const at::Tensor& a, const at::Tensor& b);

} // namespace liestack::detail
