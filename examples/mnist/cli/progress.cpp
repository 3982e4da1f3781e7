#include "cli/progress.h"

#include <fmt/format.h>
#include <indicators/progress_bar.hpp>
#include <unistd.h>

namespace mnist {
namespace {

std::string describe(const liestack::Progress& progress) {
  return fmt::format("epoch {}/{}  loss {:.4f}", progress.epoch, progress.epochs, progress.loss);
}

class Bar {
 public:
  void operator()(const liestack::Progress& progress) {
    namespace option = indicators::option;
    if (progress.stage != stage_) {
      stage_ = progress.stage;
      bar_ = std::make_shared<indicators::ProgressBar>(
          option::BarWidth{24}, option::PrefixText{fmt::format("{:<12}", stage_)},
          option::ShowElapsedTime{true});
    }
    const bool epoch_ends = progress.step == progress.steps;
    if (epoch_ends || progress.step % 20 == 1) {
      bar_->set_option(option::PostfixText{describe(progress)});
      bar_->set_progress(100 * (((progress.epoch - 1) * progress.steps) + progress.step) /
                         (progress.epochs * progress.steps));
    }
  }

 private:
  std::string stage_;
  std::shared_ptr<indicators::ProgressBar> bar_;
};

} // namespace

std::function<void(const liestack::Progress&)> make_progress_display() {
  if (isatty(STDOUT_FILENO) != 0) {
    return Bar();
  }
  return [](const liestack::Progress& progress) {
    if (progress.step == progress.steps) {
      fmt::print("{:<12}{}\n", progress.stage, describe(progress));
    }
  };
}

} // namespace mnist
