// Three sites of three states, against the energy of every visible and hidden state.
#include "support/processors.h"
#include "support/script_file.h"
#include "support/tiny_rbm.h"

namespace {

RBMOptions three_sites(int64_t hidden = 4) {
  return RBMOptions(3, hidden).visible_units(Units::Categorical).categories(3);
}

at::Tensor all_sequences() {
  return at::cartesian_prod({at::arange(3), at::arange(3), at::arange(3)});
}

at::Tensor sequence_numbers(const at::Tensor& rows) {
  return (rows.to(at::kLong) * at::tensor({9, 3, 1})).sum(1);
}

at::Tensor log_marginals(const RBM& rbm) {
  const at::Tensor h = all_states(rbm->options.hidden());
  const at::Tensor columns = all_sequences() + at::arange(0, 9, 3);
  const at::Tensor fields = rbm->weight.t().index({columns}).sum(1);
  return ((fields + rbm->hidden_bias).mm(h.t()) + rbm->visible_bias.index({columns}).sum(1, true))
      .logsumexp(1);
}

at::Tensor log_likelihood(const RBM& rbm, const at::Tensor& rows) {
  return log_marginals(rbm).log_softmax(0).index_select(0, sequence_numbers(rows)).mean();
}

at::Tensor two_sequences(int64_t copies) {
  return at::tensor({0, 1, 2, 2, 2, 0}).view({2, 3}).repeat({copies, 1});
}

TEST(CategoricalRBM, TheFreeEnergyAndThePartitionFunctionAreThoseOfEnumeration) {
  for (const int64_t hidden : {4, 7}) { // Either side is then the smaller.
    const RBM rbm = random_rbm(three_sites(hidden));
    EXPECT_THAT(-free_energy(rbm, all_sequences()), IsNear(log_marginals(rbm), 1e-12));
    EXPECT_NEAR(exact_log_partition(rbm), log_marginals(rbm).logsumexp(0).item<double>(), 1e-12);
  }
}

class CategoricalSampling : public OnEachProcessor {};

TEST_P(CategoricalSampling, GibbsAndAnnealingReachTheModel) {
  RBM rbm = random_rbm(three_sites(), 1);
  const at::Tensor truth = log_marginals(rbm);
  rbm->to(at::kFloat);
  const at::Tensor samples = rbm->gibbs(at::zeros({30'000, 3}, at::kByte), 20);
  const at::Tensor frequencies = sequence_numbers(samples).bincount({}, 27) / 30'000.0;
  EXPECT_LT((frequencies - truth.softmax(0)).abs().sum().item<double>(), 0.035);
  for (const int64_t steps : {1, 200}) {
    const auto options = AISOptions().steps(steps).chains(100'000 / steps).data(samples);
    EXPECT_NEAR(estimate_log_partition(rbm, options).value, truth.logsumexp(0).item<double>(),
                0.03);
  }
}

INSTANTIATE_TEST_SUITE_P(All, CategoricalSampling, OnEachProcessor::all(), OnEachProcessor::name);

TEST(CategoricalRBM, ThePseudoLikelihoodIsUnbiased) {
  const RBM rbm = random_rbm(three_sites());
  const at::Tensor cube = log_marginals(rbm).view({3, 3, 3});
  const at::Tensor truth =
      (cube.log_softmax(0) + cube.log_softmax(1) + cube.log_softmax(2)).flatten();
  const at::Tensor estimates = pseudo_log_likelihood(rbm, all_sequences().repeat({20'000, 1}));
  EXPECT_THAT(estimates.view({-1, 27}).mean(0), IsNear(truth, 0.2));
}

TEST(CategoricalRBM, LongChainsAndPersistentOnesGiveTheLikelihoodGradient) {
  for (const RBMOptions& options : {three_sites().states(States::Sampled).k(30),
                                    three_sites().rule(RBMRule::PCD).chains(40'000).k(30)}) {
    RBM rbm = random_rbm(options, 1);
    const at::Tensor batch = two_sequences(20'000);
    expect_same_gradients(gradients_of(rbm->loss(batch), rbm),
                          gradients_of(-log_likelihood(rbm, batch), rbm), 0.01);
  }
}

at::Tensor two_sequences_with_mutations() {
  return at::where(at::rand({4000, 3}) < 0.15, at::randint(3, {4000, 3}, at::kLong),
                   two_sequences(2000));
}

TEST(CategoricalRBM, CDAndPCDRaiseTheExactLikelihoodWithTheirDefaults) {
  const at::Tensor data = two_sequences_with_mutations();
  for (const RBMOptions& options :
       {three_sites(), three_sites().rule(RBMRule::PCD).centred(true)}) {
    const RBM rbm = random_rbm(options, 0.1);
    pretrain({rbm}, data);
    // The truth gives about −1.8, and the best independent sites −2.7.
    EXPECT_GT(log_likelihood(rbm, data).item<double>(), -2) << *rbm;
  }
}

// Its objective is the reconstruction, which leaves the weights of the modes open.
TEST(CategoricalRBM, REBAReconstructsTheStatesWithItsDefaults) {
  const at::Tensor data = two_sequences_with_mutations();
  const RBM rbm = random_rbm(three_sites().rule(RBMRule::REBA), 0.1);
  pretrain({rbm}, data);
  const at::Tensor states = rbm->decode(rbm->encode(data)).view({-1, 3, 3}).argmax(2);
  // The two sequences alone would give 0.9.
  EXPECT_GT(states.eq(data).to(at::kDouble).mean().item<double>(), 0.97);
}

TEST_F(ScriptFile, AStackOnStatesTrainsSavesAndExports) {
  const at::Tensor states = all_sequences();
  const at::Tensor labels = states.select(1, 0).eq(states.select(1, 2));
  const RBM rbm(three_sites(16));
  pretrain({rbm}, states, TrainOptions().epochs(20));
  Stack stack = make_classifier({rbm}, 2);
  EXPECT_THAT(stack->encode(states), IsNear(rbm->encode(states), 1e-6));
  fine_tune(stack, states, labels, TrainOptions().epochs(500));
  EXPECT_EQ(accuracy(stack, states, labels), 1);
  save_stack(stack, file);
  EXPECT_THAT(load_stack(file)(states), IsBitEqual(stack(states)));
  export_torchscript(stack, file);
  EXPECT_THAT(call({states}).toTensor(), IsBitEqual(stack(states)));
  EXPECT_THAT(refusal({states + 1}), testing::HasSubstr("from 0 to 2, got 3"));
}

TEST(CategoricalRBM, WrongStatesAndOptionsAreRefused) {
  const RBM rbm(three_sites());
  EXPECT_ERROR(pretrain({rbm}, all_sequences() + 1),
               "from 0 to 2 as the states of its 3 categories, got 3");
  EXPECT_ERROR(rbm->encode(all_sequences() / 2), "got 0.5");
  EXPECT_ERROR(RBM(three_sites().categories(0)), "categories of at least 2");
  EXPECT_ERROR(RBM(three_sites().hidden_units(Units::Categorical)), "only visible");
  EXPECT_ERROR(make_encoder({RBM(5, 3), rbm}), "only the first layer");
  EXPECT_ERROR(make_autoencoder({rbm}), "cannot be unrolled");
}

} // namespace
