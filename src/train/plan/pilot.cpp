#include "train/plan/pilot.h"

#include "train/loop/loop.h"
#include "train/plan/rates.h"
#include "train/plan/schedule.h"
#include "train/plan/undoing.h"

namespace liestack::detail {
namespace {

// The steps after which to look, each about half as many again as the last.
std::vector<int64_t> marks_up_to(int64_t longest) {
  std::vector<int64_t> marks{longest};
  while (marks.back() > 8) {
    marks.push_back(marks.back() * 2 / 3);
  }
  std::ranges::reverse(marks);
  return marks;
}

// Of unbalanced classes, the rarer ones decide how much the rows can tell.
int64_t telling_rows(const Problem& problem, const Selection& rows) {
  const int64_t commonest =
      problem.labels.defined()
          ? problem.labels.index_select(0, rows.indices()).bincount().max().item<int64_t>()
          : 0;
  return std::min(rows.size(), 4 * (rows.size() - commonest));
}

// The errors of the held-out rows, as marks × confidences, while the stack trains at a constant
// rate.
at::Tensor learning_curve(const Problem& problem, const Split& fold, Plan plan,
                          const std::vector<int64_t>& marks,
                          const std::vector<double>& confidences) {
  constexpr double kClearChange = 0.015;
  // All rows together then have less error than one mistake, or than a tenth of a deviation.
  const double nothing_left =
      (problem.is(StackKind::Classifier) ? 1 : 0.01) / static_cast<double>(plan.rows);
  RunState state;
  state.model = problem.model();
  const auto undo = undoing(state.model);
  NamedTensors mean = copy_of(state.model);
  std::vector<at::Tensor> curve;
  double least = HUGE_VAL;
  double averaged = 0;
  int64_t steps = 0;
  int64_t best = 0;
  const auto watch = [&](Progress& progress) {
    const int64_t mark = marks[curve.size()];
    // The mean of the latest weights is as calm as those of a run whose rate has fallen to 0.
    if ((mark - ++steps) % (1 + (mark / 48)) == 0) {
      for (++averaged; const auto& [name, tensor] : state.model) {
        mean[name].lerp_(tensor.detach(), 1 / averaged);
      }
    }
    if (steps == mark) {
      const auto go_on = undoing(state.model);
      restore(state.model, mean);
      curve.push_back(problem.loss_of(fold.held, confidences).cpu().nan_to_num_(1e30, 1e30));
      averaged = 0;
      const auto error = curve.back().min().item<double>();
      if (error < (1 - kClearChange) * least) {
        least = error;
        best = steps;
      }
      // A run that merely stalls may be on a plateau, and gets longer than one that worsens.
      const bool has_learnt = least < (1 - (4 * kClearChange)) * curve[0].min().item<double>();
      const int64_t patience = error > (1 + kClearChange) * least       ? 64
                               : has_gains(problem.stack) && has_learnt ? 150
                                                                        : 1000;
      progress.stop =
          steps >= std::max({patience, marks.back() / 6, 2 * best}) || least < nothing_left;
    }
  };
  plan.rows = fold.training.size();
  plan.batch_size = divided_up(plan.rows, std::max<int64_t>(1, plan.rows / plan.batch_size));
  plan.final_lr_share = 1;
  set_steps(plan, marks.back());
  const auto options = TrainOptions().seed(problem.options.train().seed()).on_progress(watch);
  run_loop(problem.stage(plan, fold.training), options, Replicas(nullptr, at::kCPU), state);
  return at::stack(curve);
}

} // namespace

void choose_by_pilots(Plan& plan, const Problem& problem, bool calibrates,
                      const std::function<void(const Selection&)>& make_linear) {
  constexpr int64_t kEnoughHeldOut = 500;
  constexpr double kUntriedIsWorse = 1.2;
  constexpr double kNearlyAsGood = 0.03;
  const auto confidences = calibrates
                               ? std::vector{0.25, 0.35, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0}
                               : std::vector{1.0};
  // The real run's rate falls to 0, so it takes twice the steps to go as far.
  const std::vector<int64_t> marks = marks_up_to(plan.steps / 2);
  const NamedTensors model = problem.model();
  at::Tensor errors = at::zeros({}, at::kDouble);
  double linear_error = make_linear ? 0 : HUGE_VAL;
  int64_t held = 0;
  int64_t spent = 0;
  for (const Split& fold : folds(problem.parts.training, problem.keys, problem.labels, 4,
                                 Noise(problem.options.train().seed()))) {
    const at::Tensor curve = learning_curve(problem, fold, plan, marks, confidences);
    errors =
        errors +
        at::cat({curve,
                 curve[-1].mul(kUntriedIsWorse).expand({std::ssize(marks) - curve.size(0), -1})});
    if (make_linear) {
      const auto undo = undoing(model);
      make_linear(fold.training);
      linear_error += problem.loss_of(fold.held).item<double>();
    }
    ++plan.pilots;
    held += telling_rows(problem, fold.held);
    spent += marks[curve.size(0) - 1];
    if (held >= kEnoughHeldOut || spent >= plan.steps) {
      break;
    }
  }
  if (plan.pilots == 0) {
    return;
  }
  // The least error alone says little, so each mark counts by how near it comes to that.
  const at::Tensor relative = errors.div(errors.min().clamp_min(1e-30)).clamp_max_(1e6);
  const at::Tensor nearness = (relative.amin(1) / -kNearlyAsGood).softmax(0);
  const auto steps = nearness.dot(at::tensor(marks).to(at::kDouble).log()).exp().item<double>();
  if (calibrates) { // Few rows hold too few mistakes to tell, and being too sure costs more than
                    // too modest.
    plan.confidence = confidences.at(nearness.matmul(relative).argmin().item<int64_t>()) *
                      std::max(0.85, 1 - (3 / std::sqrt(plan.rows)));
  }
  plan.linear = linear_error < errors.min().item<double>();
  if (plan.linear) { // Its one epoch only measures the loss.
    make_linear(problem.parts.training);
    plan.lr = plan.dropout = plan.input_dropout = plan.input_noise = 0;
  }
  const int64_t each = steps_per_epoch(plan);
  set_steps(plan, std::min(plan.steps,
                           each * (plan.linear ? 1 : divided_up(std::llround(2 * steps), each))));
}

} // namespace liestack::detail
