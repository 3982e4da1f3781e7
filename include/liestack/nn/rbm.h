#pragma once

#include <liestack/nn/pretrainable.h>
#include <liestack/nn/rbm_rule.h>

#include <optional>

namespace liestack {

/// The kind of an RBM's units on one side. The data is what they take without a scaling.
enum class Units : uint8_t {
  Bernoulli, ///< Sigmoid mean, binary states. Data in [0, 1].
  Gaussian,  ///< Linear mean; see `learns_variance`. Standardise the data.
  Tanh,      ///< Mean-field only. Data in [−1, 1].
  ReLU,      ///< Mean-field only. Data not negative.

  /// One of `categories` states, for the visible side. Data is whole numbers from 0, of any type.
  /// A mean is each state's probability, `[..., visible · categories]`, and is accepted as data
  /// too.
  Categorical,
};

/// What each half-step of the chain hands to the next.
enum class States : uint8_t {
  MeanField,     ///< Means. The default of REBA, and of tanh and ReLU units.
  SampledHidden, ///< Sampled hidden states and visible means. The default of CD.
  Sampled,       ///< Samples on both sides. The only choice for persistent chains.
};

/// Options for `RBM`.
struct RBMOptions {
  RBMOptions(int64_t visible, int64_t hidden) : visible_(visible), hidden_(hidden) {}

  TORCH_ARG(int64_t, visible);
  TORCH_ARG(int64_t, hidden);
  TORCH_ARG(Units, visible_units) = Units::Bernoulli;
  TORCH_ARG(Units, hidden_units) = Units::Bernoulli;
  TORCH_ARG(RBMRule, rule) = RBMRule::CD;

  /// Gibbs steps per update.
  TORCH_ARG(int64_t, k) = 1;

  /// By default, what suits the rule and the units.
  TORCH_ARG(std::optional<States>, states);

  /// Train on binary states, drawn anew in each step with the batch as their probabilities. It
  /// suits a likelihood of binarised grey images, since no one binarisation can be overfitted.
  TORCH_ARG(bool, binarize) = false;

  /// The number of persistent chains: by default 100 for PCD, and 32 for each temperature.
  TORCH_ARG(std::optional<int64_t>, chains);

  /// For tempering. By default, the root of the number of visible units, and at least 10.
  TORCH_ARG(std::optional<int64_t>, temperatures);

  /// Whether Gaussian visible units learn a variance each, if the rule samples them and is not
  /// REBA. Otherwise it is 1, as that of Gaussian hidden units always is.
  TORCH_ARG(bool, learns_variance) = true;

  /// For all rules but REBA: take the gradient about the units' mean activities, which conditions
  /// it better. It is for SGD: Adam's rate per entry breaks the balance that it strikes between
  /// weight and biases. `pretrain` centres a tempered RBM without it.
  TORCH_ARG(bool, centred) = false;

  /// For categorical visible units: how many states each has.
  TORCH_ARG(int64_t, categories) = 0;

  /// Whether `pretrain` scales each column of raw data, if this is its first layer. The layer then
  /// takes and gives raw values. States and probabilities to binarise are never scaled.
  TORCH_ARG(bool, scaled) = true;
};

/// The two reconstruction errors of the paper over a mean-field chain of k steps, per row.
struct ReconstructionErrors {
  /// Eq. 15.
  double squared = 0;

  /// Eq. 21, which needs Bernoulli hidden units, and Bernoulli or categorical visible ones.
  std::optional<double> cross_entropy;
};

/// A restricted Boltzmann machine. `loss(batch).backward()` gives the gradient of its rule to the
/// parameters, and none to the batch. Likelihoods are in rbm_likelihood.h.
class RBMImpl : public torch::nn::Cloneable<RBMImpl>,
                public detail::SuitsSequential,
                public Pretrainable {
 public:
  RBMImpl(int64_t visible, int64_t hidden) : RBMImpl(RBMOptions(visible, hidden)) {}

  /// Throws for a combination of options that has no meaning.
  explicit RBMImpl(const RBMOptions& options);

  /// Draws small normal weights and zeroes the rest.
  void reset() override;

  void pretty_print(std::ostream& stream) const override;
  void save(torch::serialize::OutputArchive& archive) const override {
    detail::save_layer(*this, archive);
  }
  void load(torch::serialize::InputArchive& archive) override {
    detail::load_layer(*this, archive);
  }

  /// `decode(encode(visible))`
  [[nodiscard]] torch::Tensor forward(const torch::Tensor& visible) const;
  torch::Tensor forward(const torch::Tensor& visible) {
    return std::as_const(*this).forward(visible);
  }

  /// The hidden means.
  [[nodiscard]] torch::Tensor encode(const torch::Tensor& visible) const;

  /// The visible means.
  [[nodiscard]] torch::Tensor decode(const torch::Tensor& hidden) const;

  /// The visible states after `steps` steps of block Gibbs sampling from the rows of `visible`.
  [[nodiscard]] torch::Tensor gibbs(const torch::Tensor& visible, int64_t steps,
                                    const Noise& noise = Noise::from_torch()) const;

  /// `count` rows from the model's distribution, by parallel tempering. The chains first take that
  /// many `sweeps`. Categorical states are `kLong`.
  [[nodiscard]] torch::Tensor sample(int64_t count, int64_t sweeps = 1000,
                                     const Noise& noise = Noise::from_torch()) const;

  /// `rows`, with each NaN replaced by its mean given the row's other entries, or by its likeliest
  /// category. It averages over that many `sweeps` of parallel tempering.
  [[nodiscard]] torch::Tensor impute(const torch::Tensor& rows, int64_t sweeps = 500,
                                     const Noise& noise = Noise::from_torch()) const;

  /// The errors that REBA and CD descend.
  [[nodiscard]] ReconstructionErrors reconstruction_errors(const torch::Tensor& batch) const;

  /// Its value is mean ‖x(1) − x(0)‖² for CD and REBA. For other rules it is the mean free energy
  /// of the batch less that of the chains, which advance.
  torch::Tensor objective(const torch::Tensor& batch, const Noise& noise) override;

  /// Starts the visible units at the mean input, if the layer is untrained.
  void prepare(const torch::Tensor& inputs) override;

  void fit_scaling(const Columns& columns) override;
  [[nodiscard]] Schedule schedule(const torch::Tensor& inputs) const override;
  [[nodiscard]] Dense encoder() const override;
  [[nodiscard]] Dense decoder() const override;

  /// `options.states()`, or its default.
  [[nodiscard]] States states() const;

  RBMOptions options;

  /// The parameters. `weight` is `[hidden, visible]`, or `[hidden, visible · categories]`.
  torch::Tensor weight, visible_bias, hidden_bias;

  /// A parameter if the variance is learnt. The others are then for the scaled data over its
  /// spread, exp(`log_variance` / 2).
  torch::Tensor log_variance;

  /// Buffers: the hidden states of persistent chains, the means that centring subtracts, and the
  /// scaling.
  torch::Tensor chains, visible_offset, hidden_offset, input_scaling;

  /// A buffer: the bias of independent visible units that lean to the means that `prepare` saw, or
  /// else 0. Annealing and tempering start from those units.
  torch::Tensor base_bias;

  /// Buffers of tempering: the inverse temperatures from 1 to 0, the recent share of swaps that
  /// succeeded between each two, and which way each tries next.
  torch::Tensor inverse_temperatures, swap_rates, swap_directions;

 private:
  [[nodiscard]] bool was_changed_by_hand() const override;
  [[nodiscard]] bool awaits_scaling() const;
};

/// A `ModuleHolder` for `RBMImpl`.
TORCH_MODULE(RBM);

} // namespace liestack
