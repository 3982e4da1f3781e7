#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

namespace mnist {

/// The unsigned bytes of an IDX file with that many dimensions, gzipped or not, up to 1 GiB.
at::Tensor read_idx(const std::filesystem::path& path, int dimensions);

} // namespace mnist
