#pragma once

#include "model/settings.h"

/// The settings that each command starts from. None is tuned on the test set: use --validate.
namespace mnist {

/// The options on which the defaults of the others depend.
struct Choice {
  std::string recipe;
  std::optional<Method> method;

  /// 0 for all.
  int64_t labels = 0;
  bool paper = false;
};

Settings train_defaults(const Choice& choice);
Settings autoencode_defaults(const Choice& choice);
Settings sample_defaults(const Choice& choice);

/// `settings` with the epochs that `least_steps` needs on `images` training images.
Settings with_enough_epochs(Settings settings, int64_t images);

} // namespace mnist
