#include "train/pilot.h"

#include "train/fit.h"

#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

namespace liestack::detail {
namespace {

constexpr int64_t kFolds = 4;

// More folds are run only until this many rows have been held out.
constexpr int64_t kEnoughHeldOut = 400;

// A run is over once it is clearly worse than when it was this many times shorter. One that merely
// stalls may be on a plateau.
constexpr int64_t kPatience = 3;
constexpr double kClearlyWorse = 1.1;
constexpr int64_t kShortestRun = 256;

// The fold of each row. Copies of a row share one, or else learning by heart would seem to work.
at::Tensor folds_of(const Task& task, uint64_t seed) {
  const Rows& rows = task.rows;
  const at::Tensor indices = task.selection.at(at::arange(task.selection.size()));
  const at::Tensor direction = Noise(seed).normal_like(at::empty({rows.width()}, at::kDouble));
  const at::Tensor keys =
      join_pieces(indices.size(0), rows.piece_rows(), [&](int64_t begin, int64_t end) {
        return rows.batch(indices.slice(0, begin, end)).cpu().mul(direction).sum(1);
      });
  const auto [distinct, kinds] = at::_unique(keys, /*sorted=*/true, /*return_inverse=*/true);
  // By their first places, which unlike the keys do not depend on the data's units.
  const at::Tensor firsts =
      at::zeros_like(distinct, at::kLong)
          .scatter_reduce_(0, kinds, at::arange(kinds.size(0)), "amin", /*include_self=*/false);
  const at::Tensor ranks = firsts.argsort().argsort();
  return Noise(seed)
      .permutation(ranks.size(0))
      .index_select(0, ranks)
      .remainder(kFolds)
      .index_select(0, kinds);
}

// The steps after which to look, each about half as many again as the last.
std::vector<int64_t> marks_up_to(int64_t longest) {
  std::vector<int64_t> marks{longest};
  while (marks.back() > 12) {
    marks.push_back(marks.back() * 2 / 3);
  }
  std::ranges::reverse(marks);
  return marks;
}

// The error of the `held` rows at each of the `marks`, while `task` trains at a constant rate.
std::vector<double> learning_curve(const Task& task, const Selection& held, uint64_t seed,
                                   const NamedTensors& model, const PieceLoss& error,
                                   const std::vector<int64_t>& marks) {
  std::vector<double> errors;
  int64_t steps = 0;
  const auto watch = [&](Progress& progress) {
    if (++steps == marks[errors.size()]) {
      errors.push_back(sum_over_pieces(task.rows, held, error).item<double>());
      at::autocast::clear_cache();
      const auto best = std::ranges::min_element(errors);
      progress.stop = steps >= std::max(kShortestRun, kPatience * marks[best - errors.begin()]) &&
                      errors.back() > kClearlyWorse * *best;
    }
  };
  const auto options = TrainOptions()
                           .epochs(marks.back())
                           .max_steps(marks.back())
                           .final_lr_share(1)
                           .seed(seed)
                           .on_progress(watch);
  Fit(options, model, {}).run(task);
  errors.resize(marks.size(), errors.back());
  return errors;
}

// At a constant rate the error jumps about, so the least one alone says little. This is the
// geometric mean of the marks, each weighted by how near it comes to that error.
int64_t middle_of_the_best(const std::vector<int64_t>& marks, const std::vector<double>& errors) {
  constexpr double kNoise = 0.02;
  const double least = std::max(std::ranges::min(errors), 1e-30);
  double sum = 0;
  double total = 0;
  for (size_t i = 0; i < marks.size(); ++i) {
    const double weight = std::exp((1 - (errors[i] / least)) / kNoise);
    sum += weight * std::log(marks[i]);
    total += weight;
  }
  return total > 0 ? std::llround(std::exp(sum / total)) : marks.back();
}

} // namespace

int64_t epochs_by_pilot_runs(const Task& task, const Schedule& schedule, uint64_t seed,
                             const NamedTensors& model, const PieceLoss& error) {
  const at::Tensor folds = folds_of(task, seed);
  if (folds.max().item<int64_t>() + 1 < kFolds) {
    return schedule.epochs;
  }
  // The real run's rate falls to 0, so it takes twice the steps to go as far.
  const std::vector<int64_t> marks = marks_up_to(schedule.least_steps / 2);
  std::vector<double> errors(marks.size());
  const NamedTensors start = copy_of(model);
  for (int64_t fold = 0, seen = 0; fold < kFolds && seen < kEnoughHeldOut; ++fold) {
    const auto go_back = c10::make_scope_exit([&] {
      restore(model, start);
      at::autocast::clear_cache();
    });
    const Selection held = task.selection.part(folds.eq(fold).nonzero().squeeze(1));
    Task pilot = task;
    pilot.schedule = schedule;
    pilot.schedule.least_steps = 0;
    pilot.selection = task.selection.part(folds.ne(fold).nonzero().squeeze(1));
    std::ranges::transform(errors, learning_curve(pilot, held, seed, model, error, marks),
                           errors.begin(), std::plus());
    seen += held.size();
  }
  const int64_t steps = 2 * middle_of_the_best(marks, errors);
  return std::max<int64_t>(1, schedule.epochs * steps / schedule.least_steps);
}

} // namespace liestack::detail
