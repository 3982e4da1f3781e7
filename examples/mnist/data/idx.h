#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

namespace mnist {

/// The images of an IDX file, gzipped or not and up to 1 GiB, as N×height×width bytes.
at::Tensor read_images(const std::filesystem::path& path);

/// The labels of such a file: N bytes, or the first column of N rows of integers as in QMNIST.
at::Tensor read_labels(const std::filesystem::path& path);

} // namespace mnist
