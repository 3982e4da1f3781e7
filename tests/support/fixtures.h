#pragma once

#include "support/matchers.h"
#include "support/seed.h"

#include <liestack/liestack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace test {

/// Orthonormal by QR, so that it owes nothing to the code under test.
inline at::Tensor random_point(int64_t rows, int64_t columns, at::ScalarType type = at::kDouble) {
  const auto precise = c10::isComplexType(type) ? at::kComplexDouble : at::kDouble;
  const at::Tensor q = std::get<0>(
      at::linalg_qr(at::randn({std::max(rows, columns), std::min(rows, columns)}, precise)));
  return (rows < columns ? q.t() : q).to(type).contiguous();
}

inline at::Tensor tagged_parameter(int64_t rows, int64_t columns,
                                   at::ScalarType type = at::kDouble) {
  at::Tensor weight = random_point(rows, columns, type).requires_grad_();
  liestack::make_orthonormal(weight);
  return weight;
}

inline at::Tensor copy_of(const at::Tensor& tensor) {
  at::Tensor copy = tensor.detach().clone().requires_grad_(tensor.requires_grad());
  liestack::copy_orthonormal_tags({tensor}, {copy});
  return copy;
}

/// Steps `optimizer` with `gradient` on its first parameter.
inline void step_with(torch::optim::Optimizer& optimizer, const at::Tensor& gradient) {
  optimizer.param_groups().front().params().front().mutable_grad() = gradient;
  optimizer.step();
}

/// v − x·sym(xᴴv) for tall matrices.
inline at::Tensor dense_projection(const at::Tensor& x, const at::Tensor& v) {
  return v - x.matmul(x.mH().matmul(v) + v.mH().matmul(x)) / 2;
}

/// The polar factor of tall matrices, by their singular value decomposition.
inline at::Tensor dense_polar(const at::Tensor& y) {
  const auto [u, singular_values, vh] = at::linalg_svd(y, /*full_matrices=*/false);
  return u.matmul(vh);
}

/// The canonical geodesic with tangent velocity `v`, by its m×m generator (Edelman et al.).
inline at::Tensor dense_geodesic(const at::Tensor& x, const at::Tensor& v) {
  const at::Tensor half = (v - x.matmul(x.mH().matmul(v)) / 2).matmul(x.mH());
  // Not matrix_exp, which errs by 1e-10 at some norms.
  const auto [angles, axes] = at::linalg_eigh((half - half.mH()) * c10::complex<double>(0, 1));
  const at::Tensor phases = (angles * c10::complex<double>(0, -1)).exp().unsqueeze(-2);
  const at::Tensor end = (axes * phases).matmul(axes.mH()).matmul(x.to(at::kComplexDouble));
  return x.is_complex() ? end : at::real(end);
}

/// Rows in [0, 1] around one prototype per class.
struct Clusters {
  explicit Clusters(int64_t rows = 240, int64_t width = 20, int64_t classes = 3,
                    at::ScalarType type = at::kFloat)
      : labels(at::arange(rows) % classes), inputs(0.3 * at::rand({rows, width})) {
    // A statement of its own, since compilers differ in the order of two draws within one.
    inputs = (0.7 * at::rand({classes, width}).round().index_select(0, labels) + inputs).to(type);
  }

  at::Tensor labels, inputs;
};

/// One layer of each kind, for the rows of `Clusters`.
inline std::vector<liestack::AnyLayer> mixed_layers() {
  using namespace liestack;
  return {RBM(RBMOptions(20, 12).rule(RBMRule::PCD).centred(true)), SparseAutoencoder(12, 9),
          LieAutoencoder(LieAutoencoderOptions(9, 4).activation(Activation::Tanh))};
}

inline void expect_same_tensors(const torch::nn::Module& actual, const torch::nn::Module& expected,
                                double tolerance = 0) {
  for (const auto& [ours, theirs] :
       {std::pair(actual.named_parameters(), expected.named_parameters()),
        std::pair(actual.named_buffers(), expected.named_buffers())}) {
    ASSERT_EQ(ours.keys(), theirs.keys());
    for (const auto& item : ours) {
      EXPECT_THAT(item.value(), IsNear(theirs[item.key()], tolerance)) << item.key();
    }
  }
}

/// A folder that lasts as long as this object.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "liestack-test-XXXXXX";
    TORCH_CHECK(mkdtemp(name.data()) != nullptr, "cannot create ", name);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

} // namespace test

using namespace liestack;
using namespace test;
