#pragma once

#include "model/settings.h"

namespace mnist {

/// The settings of the run in the folder `out`, finished or not, if another release began it. That
/// release may have had other defaults.
std::optional<Settings> recorded_by_another_release(const std::filesystem::path& out);

} // namespace mnist
