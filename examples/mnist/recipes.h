#pragma once

#include "settings.h"

/// The settings that each command starts from. None is tuned on the test set: use --validate.
namespace mnist {

/// `recipe` and `method` may be empty. `labels` is 0 for all.
Settings train_defaults(const std::string& recipe, const std::optional<Method>& method,
                        int64_t labels);
Settings autoencode_defaults(const std::string& recipe, const std::optional<Method>& method);
Settings sample_defaults(const std::string& recipe, const std::optional<Method>& method);

} // namespace mnist
