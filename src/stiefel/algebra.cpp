#include "stiefel/algebra.h"

#include "stiefel/fused.h"
#include "stiefel/matrices.h"
#include "stiefel/small_product.h"
#include "support/vectorize.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/minimum.h>
#include <c10/util/strides.h>

#include <algorithm>

namespace liestack::detail {
namespace {

// Narrower strips skip more of a mirrored product, but run further below the BLAS's peak.
int64_t strip_count(int64_t side) {
  constexpr int64_t kStripWidth = 64;
  constexpr int64_t kMostStrips = 8;
  return std::clamp<int64_t>(side / kStripWidth, 1, kMostStrips);
}

} // namespace

bool Algebra::fuses(const at::Tensor& tensor) const {
  return fuse_ && is_plain(tensor);
}

bool Algebra::fuses(const at::Tensor& tensor, const at::Tensor& other) const {
  return fuses(tensor) && fuses(other) && tensor.dtype() == other.dtype() &&
         tensor.sizes() == other.sizes() && tensor.strides() == other.strides();
}

bool Algebra::fuses_by_matrix(const at::Tensor& x) const {
  return fuses(x) && (x.dim() == 2 || x.stride(0) == x.size(1) * x.size(2));
}

at::Tensor Algebra::scratch(at::IntArrayRef sizes, at::IntArrayRef strides,
                            const at::TensorOptions& options) {
  // Other devices have caching allocators; on the CPU, fresh pages cost as much as a product.
  if (!options.device().is_cpu()) {
    return at::empty_strided(sizes, strides, options);
  }
  const auto fits = [&](const at::Tensor& held) {
    return held.use_count() == 1 && held.storage().use_count() == 1 && held.sizes() == sizes &&
           held.strides() == strides && held.dtype() == options.dtype();
  };
  if (const auto idle = std::ranges::find_if(used_, fits); idle != used_.end()) {
    return *idle;
  }
  if (const auto idle = std::ranges::find_if(unused_, fits); idle != unused_.end()) {
    used_.push_back(*idle);
    unused_.erase(idle);
    return used_.back();
  }
  return used_.emplace_back(at::empty_strided(sizes, strides, options));
}

void Algebra::release_unused() {
  unused_ = std::exchange(used_, {});
}

at::Tensor Algebra::scratch_like(const at::Tensor& like) {
  return like.is_non_overlapping_and_dense()
             ? scratch(like.sizes(), like.strides(), like.options())
             : scratch(like.sizes(), c10::contiguous_strides(like.sizes()), like.options());
}

at::Tensor Algebra::scratch_for(const Product& product) {
  at::DimVector sizes(product.left.sizes());
  sizes.back() = product.right.size(-1);
  return scratch(sizes, c10::contiguous_strides(sizes), product.left.options());
}

at::Tensor Algebra::sum(std::initializer_list<Term> terms, double identity) {
  at::Tensor out = scratch_like(terms.begin()->matrix);
  assign(out, terms, identity);
  return out;
}

void Algebra::assign(const at::Tensor& out, std::initializer_list<Term> terms,
                     double identity) const {
  if (std::ranges::all_of(terms, [&](const Term& term) { return fuses(out, term.matrix); })) {
    fused::assign(out, terms, identity);
    return;
  }
  out.copy_(terms.begin()->matrix).mul_(terms.begin()->weight);
  for (const Term& term : std::span(terms).subspan(1)) {
    out.add_(term.matrix, term.weight);
  }
  if (identity != 0) {
    out.diagonal(0, -2, -1).add_(identity);
  }
}

at::Tensor Algebra::product(const Product& product) {
  at::Tensor out = scratch_for(product);
  add_product(out, product, 0);
  return out;
}

void Algebra::add_product(const at::Tensor& out, const Product& product, double keep) const {
  if (out.dim() == 2) {
    out.addmm_(product.left, product.right, keep, product.weight);
  } else if (!out.is_contiguous() && out.mT().is_contiguous()) {
    // The BLAS takes a whole batch only if its result is contiguous.
    add_product(out.mT(), {product.weight, product.right.mT(), product.left.mT()}, keep);
  } else if (fuse_ && out.is_contiguous() && fused::are_small_products(out, product)) {
    fused::add_small_products(out, product, keep);
  } else {
    out.baddbmm_(product.left, product.right, keep, product.weight);
  }
}

at::Tensor Algebra::mirrored(Symmetry symmetry, std::initializer_list<Product> products) {
  at::Tensor out = scratch_for(*products.begin());
  const int64_t side = out.size(-1);
  const int64_t strips = fuses(out) && out.dim() == 2 ? strip_count(side) : 1;
  double keep = 0;
  for (const Product& product : products) {
    if (strips == 1) {
      add_product(out, product, keep);
    } else {
      for (int64_t strip = 0; strip < strips; ++strip) {
        const int64_t begin = side * strip / strips;
        const int64_t end = side * (strip + 1) / strips;
        add_product(
            out.slice(0, begin, end).slice(1, 0, end),
            {product.weight, product.left.slice(0, begin, end), product.right.slice(1, 0, end)},
            keep);
      }
    }
    keep = 1;
  }
  if (strips > 1) {
    fused::mirror_lower_triangle(out, symmetry);
  }
  return out;
}

at::Tensor Algebra::gram_less_identity(const at::Tensor& x) {
  constexpr int64_t kLongestPlainSum = 64;
  // Off the diagonal, only a very long sum matters, or a thin one, which the BLAS does not split.
  const bool long_sums =
      x.size(-2) > std::min<int64_t>(8192, 64 * std::max<int64_t>(x.size(-1), 4));
  if (long_sums && x.scalar_type() != double_type(x)) {
    const at::Tensor exact = scratch(x.sizes(), at::infer_dense_strides(x.sizes(), x.strides()),
                                     x.options().dtype(double_type(x)));
    return gram_less_identity(exact.copy_(x)).to(x.dtype());
  }
  at::Tensor gram = mirrored(Symmetry::Hermitian, {{1, x.mH(), x}});
  if (x.size(-2) <= kLongestPlainSum) {
    assign(gram, {{1, gram}}, -1);
  } else if (fuses_by_matrix(x)) {
    fused::set_squared_lengths_less_one(gram, x);
  } else {
    gram.diagonal(0, -2, -1).copy_(x.abs().square().sum(-2, false, at::kDouble) - 1);
  }
  return gram;
}

at::Tensor Algebra::adjoint(const at::Tensor& square) {
  if (!fuses(square)) {
    return square.mH();
  }
  at::Tensor out = scratch_like(square);
  fused::transpose(out, square);
  return out;
}

Measurement Algebra::norm_bound(const at::Tensor& hermitian) const {
  if (fuses(hermitian)) {
    return Measurement(fused::norm_bound(hermitian));
  }
  // The 1-norm is the tighter one for a flat spectrum, the Frobenius norm for a low rank.
  const at::Tensor size = hermitian.abs();
  return Measurement(at::minimum(size.sum(-1).amax(-1), size.square().sum({-2, -1}).sqrt()).max());
}

Measurement Algebra::squared_norm(const at::Tensor& tensor) const {
  return fuses(tensor) ? Measurement(fused::squared_norm(tensor))
                       : Measurement(tensor.abs().square().sum());
}

Measurement Algebra::probe_drift(const at::Tensor& x) const {
  if (fuses_by_matrix(x)) {
    return Measurement(fused::probe_drift(x));
  }
  const auto real = x.options().dtype(c10::toRealValueType(x.scalar_type()));
  const at::Tensor fraction = at::arange(x.size(-1), real).mul(fused::kProbeStride).frac();
  const at::Tensor probe = (fraction - fraction.lt(0.5).to(real) * 1.5).to(x.dtype()).unsqueeze(1);
  return Measurement((x.mH().matmul(x.matmul(probe)) - probe).abs().max());
}

} // namespace liestack::detail
