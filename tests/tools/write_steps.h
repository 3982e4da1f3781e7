#pragma once

#include <filesystem>

namespace test {

/// Writes weights and gradients, and where each optimizer takes them, for test_optimizers.py.
void write_steps(const std::filesystem::path& path);

} // namespace test
