#pragma once

#include <filesystem>

namespace mnist {

/// Whether the run in the folder `out`, finished or not, is one that release 0.1.0 began.
bool holds_version1(const std::filesystem::path& out);

} // namespace mnist
