// Attacks on certified radii where rounding decides the class.
#include "support/largest_allocation.h"
#include "support/script_file.h"

#include <ATen/autocast_mode.h>

#include <random>

namespace {

Stack in_float64(const Stack& stack) {
  Stack copy(StackOptions(stack->layers(), stack->kind()));
  copy->to(at::kDouble);
  return copy;
}

// Float64 points within `radii` of the rows: on the way to the nearest boundary, and around it.
at::Tensor attacks_on(const Stack& stack, const at::Tensor& rows, const at::Tensor& radii) {
  const at::Tensor x = rows.to(at::kDouble, false, /*copy=*/true).requires_grad_();
  const at::Tensor best = std::get<0>(in_float64(stack)(x).topk(2, 1));
  const at::Tensor slope = torch::autograd::grad({best.diff(1, 1).sum()}, {x})[0];
  const auto unit = [](const at::Tensor& v) { return (v / v.norm(2, 1, true)).nan_to_num(0); };
  std::vector<at::Tensor> points;
  for (const double share : {0.0, 0.5, 0.9, 0.999, 1.0}) {
    for (const double scatter : {0.0, 0.02, 0.3}) {
      const at::Tensor direction = unit(unit(slope) + (scatter * unit(at::randn_like(slope))));
      const at::Tensor point = x.detach() + (share * radii.unsqueeze(1) * direction);
      // Float64 rounds too, and may carry a point outside.
      points.push_back(point.where((point - x).norm(2, 1).le(radii).unsqueeze(1), x.detach()));
    }
  }
  return at::cat(points);
}

int64_t broken_by(const at::Tensor& outputs, const at::Tensor& own, const at::Tensor& radii) {
  return (outputs.argmax(1).view({-1, own.size(0)}).ne(own.argmax(1)).any(0) & radii.gt(0))
      .sum()
      .item<int64_t>();
}

Stack linear_classifier(const at::Tensor& weight) {
  return Stack(StackOptions({Dense(DenseOptions(weight, weight.new_zeros({weight.size(0)})))},
                            StackKind::Classifier));
}

class RadiusUnderRounding : public ScriptFile {
 protected:
  template <typename T> T pick(const std::vector<T>& all) { return all[random() % all.size()]; }

  // For rows of about `offsets` ± `units`.
  Stack random_stack(const at::Tensor& offsets, const at::Tensor& units, at::ScalarType type) {
    std::vector<Dense> layers;
    int64_t width = units.size(0);
    for (int depth = pick<int>({0, 1, 1, 3}); depth >= 0; --depth) {
      const int64_t outputs = depth > 0 ? pick<int64_t>({2, 7, 40}) : pick<int64_t>({2, 5});
      DenseOptions options(depth > 0 ? tagged_parameter(outputs, width, type)
                                     : nearly_equal_rows(outputs, width).to(type),
                           pick<double>({0, 0.1}) *
                               (depth > 0 ? at::randn({outputs}) : at::ones({outputs})));
      if (depth > 0) {
        options.activation(pick<Activation>({Activation::MaxMin, Activation::ReLU, Activation::Tanh,
                                             Activation::Sigmoid, Activation::Identity}));
      } else if (random() % 2 == 0) {
        options.gain(at::full({outputs}, pick<double>({-3, 1e-3, 100})));
      }
      if (layers.empty() && random() % 3 > 0) {
        options.input_scaling(at::stack({offsets, units})).centre(at::randn({width}));
      } else {
        options.centre(layers.empty() ? offsets : 0.1 * at::randn({width}));
      }
      layers.emplace_back(options);
      width = outputs;
    }
    return Stack(StackOptions(layers, StackKind::Classifier));
  }

  at::Tensor nearly_equal_rows(int64_t count, int64_t width) {
    const at::Tensor shared = at::randn({width}, at::kDouble);
    return shared +
           (pick<double>({1, 1, 1e-2, 1e-5, 1e-9}) * at::randn({count, width}, at::kDouble));
  }

  std::mt19937 random = std::mt19937(at::randint(1 << 30, {}).item<int>());
};

TEST_F(RadiusUnderRounding, HoldsForPredictAndTheFileOverTypesOffsetsScalingsAndActivations) {
  constexpr int kTrials = 120;
  constexpr int64_t kRows = 60;
  int proven = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto type =
        pick<at::ScalarType>({at::kFloat, at::kFloat, at::kDouble, at::kHalf, at::kBFloat16});
    const auto width = pick<int64_t>({1, 2, 9, 70});
    const at::Tensor units = pick<double>({1, 1, 1e-3, 1e3, 1e-20, 1e20}) *
                             (pick<double>({0, 2}) * at::randn({width}, at::kDouble)).exp();
    // Up to where the type can hardly tell the rows apart.
    const double far = type == at::kDouble ? 1e14 : type == at::kFloat ? 2e5 : 10;
    const at::Tensor offsets = units * at::randn({width}, at::kDouble) * pick<double>({0, 1, far});
    const Stack stack = random_stack(offsets, units, type);
    const at::Tensor rows = offsets + (units * at::randn({kRows, width}, at::kDouble));
    const at::Tensor radii = certified_radius(stack, rows);
    SCOPED_TRACE(c10::str("trial ", trial, " in ", type));
    ASSERT_TRUE((radii.isfinite() & radii.ge(0)).all().item<bool>());
    const at::Tensor kept = radii.nonzero().flatten();
    if (kept.numel() == 0) {
      continue;
    }
    ++proven;
    const at::Tensor points =
        attacks_on(stack, rows.index_select(0, kept), radii.index_select(0, kept));
    const at::Tensor own = predict(stack, rows.index_select(0, kept));
    std::vector outputs{predict(stack, points), predict(stack, points.to_sparse_csr())};
    if (trial % 6 == 0) {
      export_torchscript(stack, file);
      outputs.push_back(call({points.to(type)}).toTensor());
    }
    for (const at::Tensor& each : outputs) {
      ASSERT_EQ(broken_by(each, own, radii.index_select(0, kept)), 0);
    }
  }
  EXPECT_GT(proven, kTrials / 3);
}

TEST_F(RadiusUnderRounding, AllowsForTheConversionOfRowsFarFromZero) {
  const at::Tensor rows = at::randn({2000, 3}, at::kDouble) + 2e5;
  const Stack stack(
      StackOptions({Dense(DenseOptions(at::randn({3, 3}), at::zeros({3}))
                              .input_scaling(at::stack({at::full({3}, 2e5), at::ones({3})})))},
                   StackKind::Classifier));
  const at::Tensor radii = certified_radius(stack, rows);
  const at::Tensor own = predict(stack, rows);
  EXPECT_EQ(broken_by(predict(stack, attacks_on(stack, rows, radii)), own, radii), 0);
  EXPECT_GT(radii.gt(0).sum().item<int64_t>(), 1500);
  // The attack is sharp enough to break radii that leave this rounding out.
  const at::Tensor careless = certified_radius(in_float64(stack), rows);
  EXPECT_GT(broken_by(predict(stack, attacks_on(stack, rows, careless)), own, careless), 100);
}

TEST_F(RadiusUnderRounding, NearlyEqualClassesKeepTheirTrueDistance) {
  const Stack stack =
      linear_classifier(at::tensor({1 + 1e-8, 1., 1., 1.}, at::kDouble).view({2, 2}));
  EXPECT_THAT(certified_radius(stack, at::eye(1, 2, at::kDouble)).item<double>(),
              testing::AllOf(testing::Le(1), testing::Gt(0.999)));
}

TEST_F(RadiusUnderRounding, IsZeroWhereNothingCanBeProven) {
  const at::Tensor rows = at::randn({4, 3}, at::kDouble);
  const Stack stack = linear_classifier(at::randn({2, 3}));
  for (const double size : {1e-45, 1e39, 1e300}) {
    EXPECT_EQ(largest(certified_radius(stack, size * rows.sign())), 0) << size;
  }
  EXPECT_EQ(largest(certified_radius(linear_classifier(at::ones({2, 3})), rows)), 0);
  const Stack deep =
      make_classifier({LieAutoencoder(LieAutoencoderOptions(3, 3).gain(false))}, 2, true);
  deep->layers().front()->weight.detach()[0][0] = NAN;
  EXPECT_EQ(largest(certified_radius(deep, rows)), 0);
}

TEST_F(RadiusUnderRounding, PredictIgnoresAutocast) {
  const Stack stack = linear_classifier(at::randn({3, 20}));
  const at::Tensor rows = at::randn({50, 20});
  const at::Tensor expected = predict(stack, rows);
  at::autocast::set_autocast_enabled(at::kCPU, true);
  const at::Tensor actual = predict(stack, rows);
  at::autocast::set_autocast_enabled(at::kCPU, false);
  EXPECT_THAT(actual, IsBitEqual(expected));
}

TEST_F(RadiusUnderRounding, TakesMemoryForRowsTimesClasses) {
  constexpr int64_t kClasses = 6000;
  const Stack stack = linear_classifier(at::randn({kClasses, 4}));
  const at::Tensor rows = at::randn({10, 4});
  const LargestAllocation allocation;
  EXPECT_GT(largest(certified_radius(stack, rows)), 0);
  fine_tune(stack, rows, at::arange(10), FineTuneOptions(TrainOptions().epochs(1)).radius(1));
  EXPECT_LE(allocation.bytes(), 2 * rows.size(0) * kClasses * 8);
}

} // namespace
