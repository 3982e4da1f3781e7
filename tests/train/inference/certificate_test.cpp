#include "support/script_file.h"

namespace {

AnyLayer max_min_layer(int64_t inputs, int64_t hidden, std::optional<bool> scaled = {}) {
  return LieAutoencoder(LieAutoencoderOptions(inputs, hidden)
                            .gain(false)
                            .activation(Activation::MaxMin)
                            .scaled(scaled));
}

// Where a gradient search for another class ends, within `radii` of each row.
at::Tensor searched(Stack stack, const at::Tensor& rows, const at::Tensor& radii) {
  const at::Tensor classes = stack(rows).argmax(1, true);
  const at::Tensor limits = radii.unsqueeze(1).to(rows.dtype());
  at::Tensor move = at::zeros_like(rows);
  for (int step = 0; step < 60; ++step) {
    const at::Tensor logits = stack(rows + move.requires_grad_());
    const at::Tensor lead =
        logits.gather(1, classes) - logits.scatter(1, classes, -HUGE_VAL).amax(1, true);
    const at::Tensor slope = torch::autograd::grad({lead.sum()}, {move})[0];
    move =
        move.detach() - limits / (1 + (step / 4)) * slope / slope.norm(2, 1, true).clamp_min(1e-30);
    move = move * (limits / move.norm(2, 1, true).clamp_min(1e-30)).clamp_max(1);
  }
  return rows + move;
}

double share_that_changes_class(Stack stack, const at::Tensor& rows, const at::Tensor& radii) {
  return stack(searched(stack, rows, radii))
      .argmax(1)
      .ne(stack(rows).argmax(1))
      .to(at::kDouble)
      .mean()
      .item<double>();
}

class Certificate : public ScriptFile {
 protected:
  [[nodiscard]] Stack trained(const at::Tensor& rows, double radius) const {
    seed_torch(1);
    const std::vector layers{max_min_layer(2, 17, /*scaled=*/true), max_min_layer(17, 16)};
    pretrain(layers, rows);
    Stack stack = make_classifier(layers, 3, true);
    fine_tune(stack, rows, labels,
              FineTuneOptions(TrainOptions().epochs(40).lr(0.02)).radius(radius));
    return stack;
  }

  // Three rings around the middle of the unit square, a sixth apart.
  at::Tensor labels = at::arange(300) % 3;
  at::Tensor rings = 0.5 + at::view_as_real(at::polar((labels + 1) / 6, 6.2832 * at::rand({300})));
};

TEST(MaxMin, SortsEachPairAndHasAutogradsGradients) {
  for (const int64_t width : {1, 6, 7}) {
    const at::Tensor x = at::randn({5, width}, at::kDouble).requires_grad_();
    const int64_t paired = width / 2 * 2;
    const at::Tensor sorted =
        std::get<0>(x.slice(1, 0, paired).unflatten(1, {paired / 2, 2}).sort(2, true));
    const at::Tensor expected = at::cat({sorted.flatten(1), x.slice(1, paired)}, 1);
    const auto gradients = [&](const at::Tensor& y) {
      const at::Tensor slope = torch::autograd::grad({(y.pow(3) * at::arange(1, width + 1)).sum()},
                                                     {x}, {}, true, true)[0];
      return at::stack({y, slope, torch::autograd::grad({slope.square().sum()}, {x})[0]});
    };
    EXPECT_THAT(gradients(activate(Activation::MaxMin, x)), IsNear(gradients(expected), 1e-10));
  }
}

TEST_F(Certificate, NoSearchChangesAClassInsideTheRadiusButOneDoesSoonOutside) {
  for (const double unit : {1.0, 255.0}) {
    const at::Tensor rows = unit * rings;
    const Stack stack = trained(rows, unit / 12);
    const at::Tensor points = at::cat({rows, unit * at::rand({700, 2})});
    const at::Tensor radii = certified_radius(stack, points);
    EXPECT_EQ(share_that_changes_class(stack, points, radii), 0);
    EXPECT_GT(share_that_changes_class(stack, points, 3 * radii), 0.5);
    EXPECT_GT(accuracy(stack, rows, labels), 0.98);
    EXPECT_GT(radii.slice(0, 0, 300).median().item<double>(), 0.04 * unit); // At best 0.083.
  }
}

TEST_F(Certificate, DefaultTrainingGivesTheSameRadiiInAnyUnitAndBesideAFaintColumn) {
  const at::Tensor rows = at::cat({rings, 0.001 * at::randn({300, 1})}, 1);
  const auto median_radius = [&](double unit) {
    seed_torch(1);
    const std::vector layers{max_min_layer(3, 16), max_min_layer(16, 16), max_min_layer(16, 16)};
    pretrain(layers, unit * rows);
    const Stack stack = make_classifier(layers, 3, true);
    fine_tune(stack, unit * rows, labels,
              FineTuneOptions(TrainOptions().epochs(40)).radius(unit / 12));
    EXPECT_GT(accuracy(stack, unit * rows, labels), 0.98) << unit;
    return certified_radius(stack, unit * rows).median().item<double>() / unit;
  };
  const double usual = median_radius(1);
  EXPECT_GT(usual, 0.04); // At best 0.083.
  EXPECT_NEAR(median_radius(1e-4), usual, 0.005);
  EXPECT_NEAR(median_radius(1e4), usual, 0.005);
}

TEST_F(Certificate, AHeadThatStartsAtZeroLearnsARadius) {
  const std::vector layers{max_min_layer(2, 16), max_min_layer(16, 16)};
  pretrain(layers, rings);
  const Stack stack = make_classifier(layers, 3, /*orthonormal_head=*/false);
  fine_tune(stack, rings, labels, FineTuneOptions(TrainOptions().epochs(60)).radius(1.0 / 12));
  EXPECT_GT(accuracy(stack, rings, labels), 0.95);
  EXPECT_GT(certified_radius(stack, rings).median().item<double>(), 0.03);
}

TEST(MaxMin, ASquareLayerWithoutAGainStartsAsTheIdentity) {
  const at::Tensor weight = max_min_layer(6, 6)->encoder()->weight;
  EXPECT_THAT(weight, IsBitEqual(at::eye(6)));
  EXPECT_TRUE(is_tagged_orthonormal(weight));
}

TEST_F(Certificate, ForALinearClassifierItIsTheDistanceToTheNearestBoundary) {
  const at::Tensor weight = at::randn({2, 5}, at::kDouble);
  const at::Tensor x = at::randn({20, 5}, at::kDouble);
  Stack stack(StackOptions({Dense(DenseOptions(weight, at::zeros({2})))}, StackKind::Classifier));
  const at::Tensor normal = weight[0] - weight[1];
  const at::Tensor distances = x.mv(normal).abs() / normal.norm();
  EXPECT_THAT(certified_radius(stack, x), IsNear(distances, 1e-12));
  stack->to(at::kBFloat16);
  const at::Tensor coarse = x.to(at::kBFloat16);
  EXPECT_EQ(share_that_changes_class(stack, coarse, 0.98 * certified_radius(stack, coarse)), 0);
}

TEST_F(Certificate, ItHoldsForWeightsThatHaveDrifted) {
  const Stack stack = trained(rings, 0.08);
  const at::Tensor before = certified_radius(stack, rings);
  const Dense& last = stack->layers()[1];
  last->weight.detach().mul_(1.004);
  last->bias.detach().mul_(1.004);
  stack->layers()[2]->centre.mul_(1.004);
  stack->layers()[2]->bias.detach().mul_(1.004);
  EXPECT_THAT(certified_radius(stack, rings), IsNear(before, 1e-5)); // All logits grew alike.
}

TEST_F(Certificate, SurvivesSavingAndTheStackExports) {
  Stack stack = trained(rings, 0.08);
  save_stack(stack, file);
  EXPECT_THAT(certified_radius(load_stack(file), rings),
              IsBitEqual(certified_radius(stack, rings)));
  export_torchscript(stack, file);
  EXPECT_THAT(call({rings}).toTensor(), IsBitEqual(stack(rings)));
}

TEST_F(Certificate, AStackWithoutABoundIsRefused) {
  EXPECT_ERROR(certified_radius(make_classifier({RBM(2, 4)}, 3), rings),
               "layer 1 is not orthonormal");
  const Stack with_gain = make_classifier({max_min_layer(2, 4), LieAutoencoder(4, 4)}, 3);
  EXPECT_ERROR(certified_radius(with_gain, rings), "layer 2 has a gain");
  EXPECT_THROW(certified_radius(with_gain, rings), NotCertifiableError);
  EXPECT_ERROR(fine_tune(with_gain, rings, labels, FineTuneOptions().radius(1)),
               "layer 2 has a gain");
  const Stack fit = make_classifier({max_min_layer(2, 4)}, 3);
  EXPECT_ERROR(fine_tune(fit, rings, labels, FineTuneOptions().radius(1).margin(1)), "only one");
  EXPECT_ERROR(fine_tune(fit, rings, labels, FineTuneOptions().radius(1).keep_orthonormal(false)),
               "remove keep_orthonormal");
  EXPECT_ERROR(certified_radius(make_encoder({max_min_layer(2, 4)}), rings), "needs a classifier");
}

} // namespace
