// A weight of unequal blocks, or one stored as [in, out], against its blocks as separate weights.
#include "support/fixtures.h"

#include <torch/serialize.h>

namespace {

class Blocks : public testing::TestWithParam<std::tuple<bool, bool, std::vector<int64_t>>> {
 protected:
  void tag(const at::Tensor& weight, const OrthonormalOptions& options = {}) const {
    has_lengths ? make_orthogonal(weight, options) : make_orthonormal(weight, options);
  }

  void start(at::ScalarType type) {
    const at::Tensor rows = at::randn({18, 6}).to(type);
    fused = stored(rows).contiguous().clone().requires_grad_();
    tag(fused, OrthonormalOptions().stack(sizes).transposed(is_transposed));
    separate.clear();
    for (const at::Tensor& block : rows.split_with_sizes(sizes)) {
      tag(separate.emplace_back(block.clone().requires_grad_()));
    }
  }

  [[nodiscard]] at::Tensor stored(const at::Tensor& rows) const {
    return is_transposed ? rows.t() : rows;
  }

  const bool has_lengths = std::get<0>(GetParam());
  const bool is_transposed = std::get<1>(GetParam());
  const std::vector<int64_t> sizes = std::get<2>(GetParam());
  at::Tensor fused;
  std::vector<at::Tensor> separate;
};

TEST_P(Blocks, StepAndResumeAsSeparateWeightsDo) {
  for (const auto& [type, tolerance] : {std::pair(at::kDouble, 1e-11), {at::kBFloat16, 0.04}}) {
    start(type);
    const auto options = torch::optim::AdamWOptions(0.02).eps(0.1);
    auto ours = std::make_unique<StiefelAdamW>(std::vector{fused}, options);
    StiefelAdamW theirs(separate, options);
    for (int step = 0; step < 6; ++step) {
      const at::Tensor gradient = at::randn({18, 6}).to(type);
      ours->zero_grad();
      theirs.zero_grad();
      (fused * stored(gradient)).sum().add((at::cat(separate) * gradient).sum()).backward();
      ours->step();
      theirs.step();
      std::stringstream file;
      torch::save(*ours, file);
      ours = std::make_unique<StiefelAdamW>(std::vector{fused}, options);
      torch::load(*ours, file);
    }
    EXPECT_THAT(stored(fused), IsNear(at::cat(separate), tolerance));
    EXPECT_LT(orthogonality_error(fused), tolerance);
  }
}

TEST_P(Blocks, ReachTheMinimumOfSeparateWeightsUnderLBFGS) {
  start(at::kDouble);
  const at::Tensor target = at::cat(separate).detach() + 0.1 * at::randn({18, 6}, at::kDouble);
  const auto solve = [&](const std::vector<at::Tensor>& weights, const auto& rows) {
    StiefelLBFGS optimizer(weights, torch::optim::LBFGSOptions().max_iter(300));
    optimizer.step([&] {
      optimizer.zero_grad();
      at::Tensor loss = (rows() - target).square().sum();
      loss.backward();
      return loss;
    });
    return rows();
  };
  EXPECT_THAT(solve({fused}, [&] { return stored(fused); }),
              IsNear(solve(separate, [&] { return at::cat(separate); }), 1e-4));
}

TEST_P(Blocks, AreAllCheckedBeforeAnyMoves) {
  start(at::kFloat);
  StiefelSGD optimizer({fused}, 0.1);
  const at::Tensor before = fused.detach().clone();
  const at::Tensor gradient = at::ones_like(fused);
  gradient[-1][-1] = NAN;
  EXPECT_THROW(step_with(optimizer, gradient), NonFiniteGradientError);
  EXPECT_THAT(fused, IsBitEqual(before));
  stored(fused.detach())[-1].add_(1);
  EXPECT_ERROR(fused.sum().backward(), "has left the manifold");
}

INSTANTIATE_TEST_SUITE_P(Each, Blocks,
                         testing::Combine(testing::Bool(), testing::Bool(),
                                          testing::Values(std::vector<int64_t>{12, 3, 3},
                                                          std::vector<int64_t>{6, 6, 6},
                                                          std::vector<int64_t>{2, 6, 10})));

TEST(TransposedSlices, AreTheTransposesOfOrdinaryOnes) {
  const at::Tensor slices = at::randn({3, 5, 5}, at::kDouble);
  const at::Tensor transposed = slices.mT().contiguous();
  make_orthogonal(slices, OrthonormalOptions().stack(3));
  make_orthogonal(transposed, OrthonormalOptions().stack(3).transposed(true));
  EXPECT_THAT(transposed.mT(), IsNear(slices, 1e-12));
  EXPECT_ERROR(make_orthogonal(transposed, OrthonormalOptions().stack({2, 1})), "[stack, in, out]");
  EXPECT_ERROR(make_orthogonal(slices, OrthonormalOptions().stack({4, -1})), "positive and add up");
}

TEST(ADeviceWithoutFloat64, IsRefusedBeforeAnythingIsRead) {
  const c10::Storage no_memory({}, 0, c10::DataPtr(nullptr, at::Device(at::kMPS, 0)));
  const auto weight = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(no_memory), c10::DispatchKeySet(c10::DispatchKey::MPS),
      caffe2::TypeMeta::Make<float>());
  weight.unsafeGetTensorImpl()->set_sizes_contiguous({3, 3});
  EXPECT_ERROR(make_orthonormal(weight), "needs float64");
  const at::Tensor moved_there = tagged_parameter(3, 3);
  copy_orthonormal_tags({moved_there}, {weight});
  EXPECT_ERROR(StiefelSGD({weight}, 0.1).step(), "needs float64");
}

} // namespace
