#include "backend/tensor/tensor_backend.h"

#include "support/float_types.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/add.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/linalg_vecdot.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/real.h>
#include <ATen/ops/sqrt.h>
#include <ATen/ops/sub.h>

#include <algorithm>

namespace liestack::detail {
namespace {

// With the real and any imaginary part along a fourth dimension. Complex norms are far slower.
at::Tensor in_parts(const at::Tensor& matrices) {
  return matrices.is_complex() ? at::view_as_real(matrices.is_conj() ? matrices.conj() : matrices)
                               : matrices.unsqueeze(3);
}

at::Tensor frobenius_norms(const at::Tensor& matrices) {
  return at::linalg_vector_norm(in_parts(matrices), 2, at::IntArrayRef{1, 2, 3}).view({-1, 1, 1});
}

} // namespace

BatchLimits TensorBackend::limits() const {
  return {.largest_joined = INT64_MAX, .piece = int64_t{1} << 26, .is_queued = true};
}

at::Tensor TensorBackend::arrange(const at::Tensor& matrices, const at::Tensor& /*like*/) {
  return matrices;
}

at::Tensor TensorBackend::empty(const at::Tensor& like, int64_t rows, int64_t columns) {
  return at::empty({like.size(0), rows, columns}, like.options());
}

at::Tensor TensorBackend::empty_like(const at::Tensor& like, at::ScalarType type) {
  return at::empty_like(like, type);
}

void TensorBackend::assign(const at::Tensor& out, c10::ArrayRef<Term> terms, double identity) {
  at::Tensor result = out;
  const Term& first = terms.front();
  const bool in_place = first.matrix.is_same(out);
  size_t done = 1;
  if (terms.size() > 1 && first.weight == 1) {
    at::add_out(result, first.matrix, terms[1].matrix, terms[1].weight);
    done = 2;
  } else if (terms.size() > 1 && in_place && first.weight + terms[1].weight == 1) {
    out.lerp_(terms[1].matrix, terms[1].weight);
    done = 2;
  } else if (!in_place || first.weight != 1) {
    at::mul_out(result, first.matrix, at::native::wrapped_scalar_tensor(first.weight));
  }
  for (const Term& term : terms.slice(done)) {
    out.add_(term.matrix, term.weight);
  }
  if (identity != 0) {
    out.diagonal(0, 1, 2).add_(identity);
  }
}

void TensorBackend::multiply(const at::Tensor& out, const Term& base,
                             c10::ArrayRef<Product> products, Symmetry /*symmetry*/) {
  // The BLAS takes a whole batch only if its result is contiguous.
  const bool flipped = !out.is_contiguous() && out.mT().is_contiguous();
  const bool is_single = out.size(0) == 1;
  const auto oriented = [&](const at::Tensor& tensor) {
    const at::Tensor matrices = is_single ? tensor[0] : tensor;
    return flipped ? matrices.mT() : matrices;
  };
  at::Tensor result = oriented(out);
  Term addend = base.matrix.defined() && !base.matrix.is_same(out)
                    ? Term{base.weight, oriented(base.matrix)}
                    : Term{base.weight, result};
  for (const auto& [weight, left, right] : products) {
    const at::Tensor first = oriented(flipped ? right : left);
    const at::Tensor second = oriented(flipped ? left : right);
    is_single ? at::addmm_out(result, addend.matrix, first, second, addend.weight, weight)
              : at::baddbmm_out(result, addend.matrix, first, second, addend.weight, weight);
    addend = {1, result};
  }
}

at::Tensor TensorBackend::adjoint(const at::Tensor& square) {
  return square.mH();
}

void TensorBackend::add_squares(const at::Tensor& out, double keep, double weight,
                                const at::Tensor& values) {
  as_real(out).mul_(keep).addcmul_(as_real(values), as_real(values), weight);
}

void TensorBackend::raise_to(const at::Tensor& out, const at::Tensor& values) {
  at::Tensor result = as_real(out);
  at::maximum_out(result, result, as_real(values));
}

void TensorBackend::divide_by_root(const at::Tensor& out, const at::Tensor& values,
                                   const at::Tensor& squares, double offset) {
  at::Tensor result = as_real(out);
  at::div_out(result, as_real(values), at::sqrt_out(result, as_real(squares)).add_(offset));
}

c10::SmallVector<at::Tensor, 3> TensorBackend::column_products(c10::ArrayRef<Pair> pairs) {
  c10::SmallVector<at::Tensor, 3> results;
  for (const auto& [left, right] : pairs) {
    results.push_back(at::real(at::linalg_vecdot(left, right, 1)).unsqueeze(1));
  }
  return results;
}

void TensorBackend::scale_columns(const at::Tensor& out, const at::Tensor& matrices,
                                  const at::Tensor& factors) {
  at::Tensor result = out;
  at::mul_out(result, matrices, factors);
}

void TensorBackend::divide_by_pair_sums(const at::Tensor& square, const at::Tensor& terms) {
  square.div_(terms.add(terms.mT()));
}

void TensorBackend::zero_if_below(const at::Tensor& matrices, double share,
                                  const at::Tensor& yardstick) {
  matrices.masked_fill_(frobenius_norms(matrices).sub_(frobenius_norms(yardstick), share).le(0), 0);
}

void TensorBackend::set_exact_diagonal(const at::Tensor& gram, const at::Tensor& x) {
  const at::Tensor squares =
      at::linalg_vector_norm(in_parts(x), 2, at::IntArrayRef{1, 3}, false, at::kDouble).square_();
  at::Tensor diagonal = gram.diagonal(0, 1, 2);
  at::sub_out(diagonal, squares, at::native::wrapped_scalar_tensor(1));
}

Measurement TensorBackend::frobenius_norm(const at::Tensor& matrices) {
  return Measurement(frobenius_norms(matrices));
}

Measurement TensorBackend::norm_bound(const at::Tensor& hermitian) {
  return Measurement(
      at::minimum(at::linalg_vector_norm(hermitian, 1, 2, /*keepdim=*/true).amax(1, true),
                  frobenius_norms(hermitian)));
}

const at::Tensor& TensorBackend::probe_for(const at::Tensor& x) {
  const auto known = std::ranges::find_if(probes_, [&](const at::Tensor& probe) {
    return probe.size(1) == x.size(2) && probe.device() == x.device() && probe.dtype() == x.dtype();
  });
  if (known != probes_.end()) {
    return *known;
  }
  const at::Tensor probe = at::empty({1, x.size(2), 1}, at::kDouble);
  for (int64_t j = 0; j < x.size(2); ++j) {
    probe.data_ptr<double>()[j] = probe_entry(j);
  }
  return probes_.emplace_back(probe.to(x.dtype()).to(x.options(), /*non_blocking=*/true));
}

Measurement TensorBackend::probe_drift(const at::Tensor& x) {
  const at::Tensor probe = probe_for(x).expand({x.size(0), -1, -1});
  return Measurement(
      at::linalg_vector_norm(at::baddbmm(probe, x.mH(), x.bmm(probe), -1), INFINITY));
}

} // namespace liestack::detail
