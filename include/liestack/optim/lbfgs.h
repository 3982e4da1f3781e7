#pragma once

#include <liestack/step/lbfgs_status.h>
#include <torch/optim/lbfgs.h>

namespace liestack {
namespace detail {
class Lbfgs;
std::shared_ptr<Lbfgs> make_lbfgs();
} // namespace detail

/// L-BFGS on all parameters as one problem, in which tagged weights move along exact geodesics. It
/// has the constructors and options of torch's, but always searches along its line, so `lr` only
/// scales the first trial and is best left at 1.
class StiefelLBFGS : public torch::optim::LBFGS {
 public:
  using LBFGS::LBFGS;

  /// Takes up to `max_iter` iterations, and returns the loss from before them. `closure` clears the
  /// gradients, computes the loss, calls `backward()` and returns the loss.
  ///
  /// A trial that gives NaN or Inf is stepped back from. If the first call of `closure` does, or
  /// the loss falls without end, this throws a `NonFiniteGradientError`. If `closure` throws, the
  /// parameters are at the best point so far. After any other error, nothing has changed.
  at::Tensor step(LossClosure closure) override;

  /// Why the last step ended, and where.
  [[nodiscard]] const LBFGSStatus& status() const;

  /// Writes the state and the options.
  void save(torch::serialize::OutputArchive& archive) const override;

  /// Reads what `save` wrote. If that is for other parameters, it throws and changes nothing.
  void load(torch::serialize::InputArchive& archive) override;

 protected:
  std::shared_ptr<detail::Lbfgs> lbfgs_ = detail::make_lbfgs();
};

} // namespace liestack
