#include "step/lbfgs/lbfgs.h"

#include "backend/exact_scope.h"
#include "step/lbfgs/line_search.h"
#include "step/lbfgs/manifold.h"
#include "step/lost_tags.h"
#include "step/refusals.h"
#include "support/checksum.h"
#include "support/fail.h"

#include <ATen/ops/tensor.h>

#include <array>

namespace liestack {

std::string_view name_of(LBFGSStop stop) {
  constexpr std::array<std::string_view, 6> kNames{"max_iter",         "max_eval", "tolerance_grad",
                                                   "tolerance_change", "rounding", "no descent"};
  return kNames.at(static_cast<size_t>(stop));
}

namespace detail {
namespace {

// In radians. Further on, the loss along a geodesic is nothing like a parabola.
constexpr double kLargestTurn = 1;

// A pair from a longer turn holds a mean of many curvatures. It serves once, and then misleads.
constexpr double kLargestLastingTurn = 0.15;

constexpr int64_t kMostTrials = 25;

// A small gradient or change may only mean a small loss, so the minimum must be near too. No
// tolerance asks for it to be nearer than this.
constexpr double kNearEnough = 1e-7;

void check(const LbfgsSettings& settings) {
  TORCH_CHECK(settings.lr > 0 && std::isfinite(settings.lr), "lr must be positive and finite, got ",
              settings.lr);
  TORCH_CHECK(settings.history_size >= 1, "history_size must be at least 1, got ",
              settings.history_size);
  TORCH_CHECK(settings.max_iter >= 1, "max_iter must be at least 1, got ", settings.max_iter);
  TORCH_CHECK(settings.tolerance_grad >= 0 && settings.tolerance_change >= 0,
              "tolerance_grad and tolerance_change must not be negative, got ",
              settings.tolerance_grad, " and ", settings.tolerance_change);
  const std::string search = settings.line_search_fn.value_or("strong_wolfe");
  TORCH_CHECK(search == "strong_wolfe", "line_search_fn must be unset or \"strong_wolfe\", got \"",
              search, "\"");
}

int64_t layout_of(const std::vector<Weight>& variables) {
  uint32_t sum = 0;
  for (const Weight& variable : variables) {
    sum = checksum(
        c10::str(variable.value.sizes(), variable.value.is_complex(), text_of(variable.constraint)),
        sum);
  }
  return sum;
}

void refuse_lost_tags_among(const std::vector<Weight>& variables) {
  std::vector<Newcomer> untagged;
  for (const Weight& variable : variables) {
    if (!variable.constraint && variable.value.requires_grad()) {
      untagged.push_back({variable.value, variable.group, variable.index});
    }
  }
  refuse_lost_tags(untagged, std::ranges::any_of(variables, is_marked, &Weight::value));
}

} // namespace

/// One step under way.
class Lbfgs::Descent {
 public:
  Descent(Lbfgs& owner, const std::vector<Weight>& variables, const LbfgsSettings& settings,
          const std::function<at::Tensor()>& closure)
      : status_(owner.status_), records_(owner.records_), pairs_(owner.pairs_), settings_(settings),
        closure_(closure), manifold_(variables, owner.backends_), point_(manifold_.start()) {}

  at::Tensor run() {
    const int64_t earlier_evaluations = status_.evaluations;
    at::Tensor first_loss = evaluate(point_);
    if (!point_.is_finite()) {
      fail<NonFiniteGradientError>("the loss (", point_.loss,
                                   ") or its gradient is NaN or Inf "
                                   "where L-BFGS starts. Nothing was changed");
    }
    if (closures_loss() != status_.loss) { // Another batch, or the user has moved the parameters.
      records_ = {};
    }
    pairs_.fit(point_.gradient, settings_.history_size);
    const int64_t budget =
        settings_.max_eval.value_or(settings_.max_iter + (settings_.max_iter / 4));
    std::optional<LBFGSStop> stop = arrive();
    for (int64_t iteration = 0; !stop && iteration < settings_.max_iter; ++iteration) {
      // As in torch, a step takes one iteration whatever max_eval says.
      const int64_t left =
          iteration == 0 ? kMostTrials : budget - (status_.evaluations - earlier_evaluations);
      stop = left > 0 ? iterate(left) : LBFGSStop::Evaluations;
    }
    if (stop == LBFGSStop::Rounding && loss_is_random()) {
      stop = LBFGSStop::NoDescent;
    }
    status_.stop = stop.value_or(LBFGSStop::Iterations);
    return first_loss;
  }

 private:
  [[nodiscard]] double closures_loss() const {
    return settings_.maximize ? -point_.loss : point_.loss;
  }

  at::Tensor evaluate(Iterate& point) {
    at::Tensor loss = [&] {
      const at::AutoGradMode enable_grad(true);
      return closure_();
    }();
    TORCH_CHECK(loss.defined() && loss.numel() == 1 && loss.is_floating_point(),
                "the closure must return the loss as one real number");
    ++status_.evaluations;
    manifold_.measure(point, loss, settings_.maximize);
    return loss;
  }

  // Noise, as from dropout, ends progress just as rounding does, but far from the minimum.
  bool loss_is_random() {
    Iterate again = point_;
    evaluate(again);
    return std::abs(again.loss - point_.loss) > 16 * point_.rounding;
  }

  // By tests that no factor on the loss changes. A short next step is not enough, since the pairs
  // may have seen only the stiff directions. Either the gradient is also a small share of the loss,
  // or that step accounts for about all of the loss, as where the minimum is 0.
  bool minimum_is_near(double tolerance) {
    if (point_.gradient_norm == 0 || pairs_.empty()) {
      return point_.gradient_norm == 0;
    }
    constexpr double kMisjudged = 1000;
    const double near = std::max(tolerance, kNearEnough);
    const at::Tensor next = direction().first;
    return next.abs().max().item<double>() <= near &&
           (point_.gradient.abs().max().item<double>() <= near * point_.size ||
            std::abs(point_.loss) <= -kMisjudged * inner_product(point_.gradient, next));
  }

  // Takes note of `point_`, and says whether to stop there.
  std::optional<LBFGSStop> arrive() {
    status_.loss = closures_loss();
    status_.gradient_norm = point_.gradient_norm;
    if (manifold_.gradient_is_within(point_, settings_.tolerance_grad) &&
        minimum_is_near(settings_.tolerance_grad)) {
      return LBFGSStop::Gradient;
    }
    if (point_.loss < records_.loss - point_.rounding ||
        point_.gradient_norm < 0.9 * records_.gradient_norm) {
      records_ = {std::min(records_.loss, point_.loss),
                  std::min(records_.gradient_norm, point_.gradient_norm)};
    }
    // A problem that took long has long pauses in its progress too.
    if (records_.iterations_since > 10 + (status_.iterations / 5)) {
      return LBFGSStop::Rounding;
    }
    return std::nullopt;
  }

  // A direction of descent, and how far along it to try first.
  std::pair<at::Tensor, double> direction() {
    const ExactScope scope;
    if (pairs_.empty()) {
      const at::Tensor steepest = point_.gradient.div(-point_.gradient_norm);
      return {steepest, settings_.lr * kLargestTurn / manifold_.reach_of(steepest)};
    }
    const at::Tensor newton = manifold_.project(
        point_,
        pairs_.direction(point_.gradient, manifold_.preconditioner(point_, pairs_.newest())));
    return {newton,
            std::min(settings_.lr,
                     kLargestTurn / manifold_.turn_of(newton, kLargestTurn / settings_.lr))};
  }

  std::optional<LBFGSStop> iterate(int64_t evaluations_left) {
    const auto [along, first_time] = direction();
    const Trial start{0, point_.loss, inner_product(point_.gradient, along)};
    Iterate next;
    bool has_overflowed = false;
    bool is_falling_far_out = false;
    const auto try_at = [&, &along = along](double time) {
      Trial trial{time, NAN, NAN};
      if (std::optional<Iterate> moved = manifold_.move(point_, along, time)) {
        evaluate(next = *std::move(moved));
        trial = {time, next.is_finite() ? next.loss : NAN, inner_product(next.gradient, along)};
      }
      has_overflowed = has_overflowed || std::isnan(trial.loss);
      is_falling_far_out =
          is_falling_far_out ||
          (trial.loss < start.loss && falls_steeply(trial, start) && manifold_.is_vast(next));
      if (has_overflowed && is_falling_far_out) {
        fail<NonFiniteGradientError>(
            "the loss goes on from ", closures_loss(),
            " until it or a parameter overflows, so it has "
            "no optimum. Nothing was changed: check its sign, or add a term that bounds it");
      }
      return trial;
    };
    std::optional<Trial> found;
    try {
      found = search_line(try_at, start, first_time, point_.rounding,
                          std::min(kMostTrials, evaluations_left));
    } catch (...) {
      manifold_.write(point_);
      throw;
    }
    if (found) {
      return accept(std::move(next), along, found->time);
    }
    manifold_.write(point_);
    if (evaluations_left < kMostTrials && start.slope < 0) {
      return LBFGSStop::Evaluations;
    }
    if (start.slope < 0 && -first_time * start.slope <= point_.rounding) {
      return LBFGSStop::Rounding;
    }
    if (pairs_.empty()) {
      return LBFGSStop::NoDescent;
    }
    pairs_.clear(); // They may be stale, so try the steepest descent.
    return std::nullopt;
  }

  std::optional<LBFGSStop> accept(Iterate next, const at::Tensor& along, double time) {
    const ExactScope scope;
    if (!pairs_.empty() &&
        manifold_.turn_of(pairs_.newest().step, kLargestLastingTurn) > kLargestLastingTurn) {
      pairs_.clear();
    }
    const at::Tensor step = manifold_.project(next, along).mul_(time);
    pairs_.add({step, manifold_.project(next, point_.gradient).neg_().add_(next.gradient)});
    const double decrease = point_.loss - next.loss;
    point_ = std::move(next);
    ++status_.iterations;
    ++records_.iterations_since;
    if (const auto stop = arrive()) {
      return stop;
    }
    if (decrease <= settings_.tolerance_change &&
        step.abs().max().item<double>() <= settings_.tolerance_change &&
        minimum_is_near(std::sqrt(settings_.tolerance_change))) {
      return LBFGSStop::Change;
    }
    return std::nullopt;
  }

  LBFGSStatus& status_;
  Records& records_;
  CurvaturePairs& pairs_;
  const LbfgsSettings& settings_;
  const std::function<at::Tensor()>& closure_;
  Manifold manifold_;
  Iterate point_;
};

/// All that a step changes, as it was before.
class Lbfgs::Backup {
 public:
  Backup(Lbfgs& owner, const std::vector<Weight>& variables)
      : owner_(owner), variables_(variables), status_(owner.status_), records_(owner.records_),
        layout_(owner.layout_) {
    owner.pairs_.remember();
    for (const Weight& variable : variables) {
      values_.push_back(variable.value.detach().clone());
    }
  }

  Backup(const Backup&) = delete;
  Backup& operator=(const Backup&) = delete;
  ~Backup() { owner_.pairs_.forget(); }

  void restore() const {
    for (size_t i = 0; i < variables_.size(); ++i) {
      variables_[i].value.detach().copy_(values_[i]);
    }
    owner_.pairs_.go_back();
    owner_.status_ = status_;
    owner_.records_ = records_;
    owner_.layout_ = layout_;
  }

 private:
  Lbfgs& owner_;
  const std::vector<Weight>& variables_;
  std::vector<at::Tensor> values_;
  LBFGSStatus status_;
  Records records_;
  int64_t layout_;
};

at::Tensor Lbfgs::step(const std::vector<Weight>& variables, const LbfgsSettings& settings,
                       const std::function<at::Tensor()>& closure) {
  check(settings);
  TORCH_CHECK(!variables.empty(), "L-BFGS has no parameters to optimize");
  const int64_t layout = layout_of(variables);
  if (layout != layout_ && checks_for_lost_tags) {
    refuse_lost_tags_among(variables);
  }
  const Backup backup(*this, variables);
  if (std::exchange(layout_, layout) != layout) {
    pairs_.clear();
  }
  // An error of the closure, such as Ctrl-C, keeps the progress so far.
  bool is_in_closure = false;
  const std::function watched = [&] {
    is_in_closure = true;
    at::Tensor loss = closure();
    is_in_closure = false;
    return loss;
  };
  try {
    at::Tensor loss = Descent(*this, variables, settings, watched).run();
    backends_.release_unused();
    return loss;
  } catch (...) {
    if (!is_in_closure) {
      backup.restore();
    }
    throw;
  }
}

std::vector<at::Tensor> Lbfgs::state() const {
  std::vector<at::Tensor> state = pairs_.state();
  state.push_back(at::tensor({layout_, static_cast<int64_t>(status_.stop), status_.iterations,
                              status_.evaluations, records_.iterations_since}));
  state.push_back(at::tensor(
      {status_.loss, status_.gradient_norm, records_.loss, records_.gradient_norm}, at::kDouble));
  return state;
}

void Lbfgs::restore(const std::vector<Weight>& variables, const std::vector<at::Tensor>& state) {
  TORCH_CHECK(state.size() >= 2, "the saved state is not that of a StiefelLBFGS");
  const auto count = [&](int64_t i) { return state.rbegin()[1][i].item<int64_t>(); };
  const auto number = [&](int64_t i) { return state.back()[i].item<double>(); };
  TORCH_CHECK(count(0) == 0 || count(0) == layout_of(variables),
              "the saved optimizer state is for parameters of other shapes or tags: load it into "
              "an optimizer of the same model");
  pairs_ = CurvaturePairs({state.begin(), state.end() - 2});
  layout_ = count(0);
  status_ = {static_cast<LBFGSStop>(count(1)), count(2), count(3), number(0), number(1)};
  records_ = {number(2), number(3), count(4)};
}

} // namespace detail
} // namespace liestack
