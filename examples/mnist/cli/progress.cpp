#include "cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

namespace mnist {

// A terminal shows each stage on one line, which is written over. A log gets a line for each epoch.
std::function<void(const liestack::Progress&)> make_progress_display() {
  return [is_terminal = isatty(STDOUT_FILENO) != 0](const liestack::Progress& progress) {
    const bool epoch_ends = progress.step == progress.steps;
    if (!epoch_ends && (!is_terminal || progress.step % 20 != 1)) {
      return;
    }
    const std::string line = fmt::format("{:<12}epoch {}/{}  loss {:.4f}", progress.stage,
                                         progress.epoch, progress.epochs, progress.loss);
    if (!is_terminal) {
      fmt::print("{}\n", line);
      return;
    }
    const int64_t done = ((progress.epoch - 1) * progress.steps) + progress.step;
    const int64_t all = progress.epochs * progress.steps;
    fmt::print("\r{}  {}%\033[K{}", line, 100 * done / all, done == all ? "\n" : "");
    std::fflush(stdout);
  };
}

} // namespace mnist
