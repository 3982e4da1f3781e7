#include "backend/backend.h"

#include "backend/cpu/dense_backend.h"
#include "backend/cpu/interleaved_backend.h"
#include "backend/cpu/processor.h"
#include "backend/tensor/tensor_backend.h"
#include "support/float_types.h"

#include <ATen/Context.h>

namespace liestack::detail {

void Backend::put_back(const at::Tensor& matrices, const at::Tensor& arranged) {
  if (!arranged.is_same(matrices)) {
    matrices.copy_(arranged);
  }
}

Measurement Backend::probe_scaled_drift(const at::Tensor& x, const at::Tensor& factors) {
  const at::Tensor scaled = empty_like(x);
  scale_columns(scaled, x, factors);
  return probe_drift(scaled);
}

at::Tensor Backend::sum(c10::ArrayRef<Term> terms, double identity) {
  at::Tensor out = empty_like(terms.front().matrix);
  assign(out, terms, identity);
  return out;
}

at::Tensor Backend::product(c10::ArrayRef<Product> products, Symmetry symmetry, const Term& base) {
  const Product& first = products.front();
  at::Tensor out = base.matrix.defined()
                       ? empty_like(base.matrix)
                       : empty(first.left, first.left.size(1), first.right.size(2));
  multiply(out, base, products, symmetry);
  return out;
}

at::Tensor Backend::gram_less_identity(const at::Tensor& x) {
  constexpr int64_t kLongestPlainSum = 64;
  constexpr int64_t kMostParts = 8;
  // Off the diagonal, only a very long sum matters, or a thin one, which the BLAS does not split.
  const int64_t longest = std::min<int64_t>(8192, 64 * std::max<int64_t>(x.size(2), 4));
  const int64_t parts = x.scalar_type() == double_type(x) ? 1 : at::divup(x.size(1), longest);
  if (parts > kMostParts) {
    const at::Tensor exact = empty_like(x, double_type(x)).copy_(x);
    return empty(x, x.size(2), x.size(2)).copy_(gram_less_identity(exact));
  }
  at::Tensor gram;
  for (const at::Tensor& part : parts == 1 ? std::vector{x} : x.chunk(parts, 1)) {
    const at::Tensor of_part = product({{1, part.mH(), part}}, Symmetry::Hermitian);
    gram = gram.defined() ? sum({{1, gram}, {1, of_part}}) : of_part;
  }
  if (x.size(1) <= kLongestPlainSum) {
    assign(gram, {{1, gram}}, -1);
  } else {
    set_exact_diagonal(gram, x);
  }
  return gram;
}

at::ScalarType direction_type(const at::Tensor& matrices) {
  // Below this, oneDNN spends more on a call than it saves. Without oneDNN, bfloat16 is very slow.
  constexpr int64_t kNarrowestRounded = 128;
  const bool is_faster =
      matrices.is_cpu() ? processor().multiplies_bfloat16 && at::globalContext().userEnabledMkldnn()
                        : matrices.is_cuda();
  return is_faster && matrices.scalar_type() == at::kFloat && matrices.size(2) >= kNarrowestRounded
             ? at::kBFloat16
             : matrices.scalar_type();
}

Backend& Backends::choose(const at::TensorOptions& options, int64_t count, int64_t rows,
                          int64_t columns) {
  const auto made = []<typename Kind>(std::unique_ptr<Backend>& backend,
                                      std::type_identity<Kind>) -> Backend& {
    return *(backend ? backend : backend = std::make_unique<Kind>());
  };
  if (!processor().has_own_backends || !options.device().is_cpu() ||
      (options.dtype() != at::kFloat && options.dtype() != at::kDouble)) {
    return made(tensor_, std::type_identity<TensorBackend>());
  }
  return InterleavedBackend::suits(count, rows, columns)
             ? made(interleaved_, std::type_identity<InterleavedBackend>())
             : made(dense_, std::type_identity<DenseBackend>());
}

void Backends::release_unused() {
  for (Backend* backend : {tensor_.get(), dense_.get(), interleaved_.get()}) {
    if (backend != nullptr) {
      backend->release_unused();
    }
  }
}

} // namespace liestack::detail
