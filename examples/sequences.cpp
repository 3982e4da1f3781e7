// A family of sequences with 21 states per site, like aligned proteins, is drawn from a planted
// model in which pairs of sites are in contact. An RBM learns the family, and its own samples then
// have the same pair correlations.
#include <liestack/nn/rbm.h>
#include <liestack/train/pretrain.h>
#include <torch/utils.h>

#include <iostream>

constexpr int64_t kSites = 12;
constexpr int64_t kStates = 21;

// Each site has its own tastes. Site i and site 11 − i also prefer states of opposite charge.
torch::Tensor draw_family(int64_t count) {
  std::vector<torch::Tensor> sites(kSites);
  const torch::Tensor charges = torch::arange(kStates) % 3 - 1;
  for (int64_t i = 0; i < kSites / 2; ++i) {
    const torch::Tensor logits =
        torch::randn({kStates, 1}) + torch::randn({kStates}) - 1.5 * charges.outer(charges);
    const torch::Tensor pairs = logits.flatten().softmax(0).multinomial(count, true);
    sites[i] = pairs.div(kStates, "trunc");
    sites[kSites - 1 - i] = pairs % kStates;
  }
  return torch::stack(sites, 1);
}

// p(a at i, b at j) − p(a at i)·p(b at j), for all sites i < j.
torch::Tensor pair_correlations(const torch::Tensor& sequences) {
  const torch::Tensor site = torch::arange(kSites).repeat_interleave(kStates);
  return torch::one_hot(sequences, kStates)
      .flatten(1)
      .to(torch::kFloat)
      .t()
      .cov()
      .masked_select(site.unsqueeze(1) < site);
}

double agreement(const torch::Tensor& a, const torch::Tensor& b) {
  return torch::stack({pair_correlations(a), pair_correlations(b)}).corrcoef()[0][1].item<double>();
}

int main() {
  torch::manual_seed(0);
  const std::vector<torch::Tensor> halves = draw_family(40'000).chunk(2);
  liestack::RBM rbm(liestack::RBMOptions(kSites, 32)
                        .visible_units(liestack::Units::Categorical)
                        .categories(kStates)
                        .rule(liestack::RBMRule::PCD)
                        .centred(true));
  liestack::pretrain({rbm}, halves[0], liestack::TrainOptions().epochs(30).lr(0.05));

  const torch::Tensor samples =
      rbm->gibbs(torch::randint(kStates, {20'000, kSites}, torch::kLong), 60);
  std::cout
      << "agreement with the pair correlations of unseen sequences\n  of the training sequences "
      << agreement(halves[0], halves[1]) << "\n  of the RBM's samples "
      << agreement(samples, halves[1]) << '\n';
}
