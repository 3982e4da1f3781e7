#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace liestack::detail {

/// A number as a function of sizes: clamp(sign · (Σ terms / divisor)^power).
struct SizeFormula {
  /// ⌊(sizes[index] + offset) / divisor⌋
  struct Factor {
    size_t index;
    int64_t offset = 0;
    int64_t divisor = 1;
  };
  using Product = std::vector<Factor>;

  /// An empty product is 1.
  struct Term {
    double weight;
    Product product;
  };

  /// NaN if it needs a size that is unknown, which is a negative one.
  [[nodiscard]] double operator()(std::span<const int64_t> sizes) const;

  /// Whether it gives `number`, within its `tolerance`.
  [[nodiscard]] bool gives(double number, std::span<const int64_t> sizes) const;

  std::vector<Term> terms;

  /// Then the weights are integers, and there is no sign or power. The division by `divisor` must
  /// leave no remainder: only a `Factor` rounds, so that the survey can check each rounding.
  bool integral = true;

  /// Relative. At 0 it must match to the last bit.
  double tolerance = 0;
  int64_t divisor = 1;
  double sign = 1;
  double power = 1;
  std::optional<double> least, most;
};

/// A number that a trace held, and the sizes of its tensors.
struct SizeSample {
  double number;
  std::span<const int64_t> sizes;
};

/// The simplest formula found that gives every one of `samples`, in the sizes at the indices `own`,
/// those of the inputs, and `derived`, those of tensors computed from them. It is as `integral` as
/// `blank`, and has its `tolerance`.
std::optional<SizeFormula> fit_size_formula(const std::vector<SizeSample>& samples,
                                            const SizeFormula& blank,
                                            const std::vector<size_t>& own,
                                            const std::vector<size_t>& derived);

} // namespace liestack::detail
