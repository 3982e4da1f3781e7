#include "train/loop/steps.h"

#include "liestack/optim/lbfgs.h"
#include "liestack/stiefel/tag.h"

#include <ATen/autocast_mode.h>

namespace liestack::detail {
namespace {

// It leaves the gradient in the parameters. Ranks share the pieces, and all get the same result.
at::Tensor full_batch_loss(const Rows& rows, const Selection& selection, const PieceLoss& loss,
                           double weight_decay, const StepContext& step) {
  const std::vector<at::Tensor>& parameters = step.optimizer.parameters();
  const Replicas& replicas = step.replicas;
  const at::Tensor total = at::zeros({}, parameters.front().options().dtype(at::kDouble));
  const auto add = [&](const at::Tensor& term) {
    term.backward();
    total.add_(term.detach());
  };
  step.optimizer.get().zero_grad();
  const auto [begin, end, share] = replicas.shard(selection.pieces(rows.piece_rows()));
  for (int64_t number = begin; number < end && share > 0; ++number) {
    add(loss_of_piece(rows, selection, number, loss));
  }
  for (const at::Tensor& parameter : parameters) {
    if (weight_decay > 0 && replicas.is_first() && parameter.dim() >= 2 &&
        parameter.requires_grad() && !is_tagged_orthonormal(parameter)) {
      add(parameter.square().sum() * (weight_decay / 2));
    }
  }
  replicas.add_gradients(parameters, 1);
  return replicas.alone() ? total : total.fill_(replicas.sum(total.item<double>()));
}

} // namespace

TakeStep by_gradient(std::function<at::Tensor(const at::Tensor&, const Noise&)> loss,
                     std::function<void(const std::function<void()>&)> around) {
  return [loss = std::move(loss), around = std::move(around)](const StepContext& step) {
    const at::AutoGradMode enable_grad(true);
    const auto [begin, end, share] = step.replicas.shard(step.indices.size(0));
    step.optimizer.get().zero_grad();
    const at::Tensor mean = loss(step.indices.slice(0, begin, end), step.noise.from_row(begin));
    step.record(mean, share);
    mean.backward();
    step.replicas.add_gradients(step.optimizer.parameters(), share);
    around([&] { step.optimizer.step(step.lr); });
  };
}

TakeStep by_lbfgs(const Rows& rows, Selection selection, std::function<PieceLoss()> loss,
                  double weight_decay) {
  // `known` is the loss where the last iteration ended, if the gradients are still those from
  // there.
  return [&rows, selection = std::move(selection), loss = std::move(loss), weight_decay,
          known = at::Tensor()](const StepContext& step) mutable {
    auto& lbfgs = static_cast<StiefelLBFGS&>(step.optimizer.get());
    const int64_t iterations = lbfgs.status().iterations;
    at::Tensor last;
    lbfgs.step([&] {
      at::autocast::clear_cache();
      return last = known.defined() ? std::exchange(known, {})
                                    : full_batch_loss(rows, selection, loss(), weight_decay, step);
    });
    known = lbfgs.status().iterations > iterations ? last : at::Tensor();
    step.record(at::scalar_tensor(lbfgs.status().loss, at::kDouble),
                step.replicas.is_first() ? 1 : 0);
  };
}

} // namespace liestack::detail
