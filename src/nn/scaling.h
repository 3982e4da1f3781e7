#pragma once

#include "liestack/nn/columns.h"
#include "support/named_tensors.h"

/// The scalings that bring raw columns to what a layer expects. Each is a `[2, width]` tensor, with
/// an offset and a unit for each column.
namespace liestack::detail {

enum class Scale : uint8_t {
  UnitInterval,   ///< [0, 1]
  SignedInterval, ///< [−1, 1]
  FromZero,       ///< As [0, 1], but a long tail may reach past 1 and not squeeze the rest.
  Standard,       ///< Mean 0 and variance 1.
};

/// (`raw` − offset) / unit, or `raw` itself if the scaling is undefined.
at::Tensor to_scaled(const at::Tensor& raw, const at::Tensor& scaling);

/// The inverse of `to_scaled`.
at::Tensor to_raw(const at::Tensor& scaled, const at::Tensor& scaling);

at::Tensor identity_scaling(int64_t width);

/// Whether the tensor of that name in a module is a scaling.
bool is_scaling(const std::string& name, const at::Tensor& tensor);

bool is_identity(const at::Tensor& scaling);

/// What a layer gives its `Dense` copies. An identity there means that fine-tuning is to fit it, so
/// a layer that `awaits` none gives an undefined tensor instead.
inline at::Tensor to_hand_on(const at::Tensor& scaling, bool awaits) {
  return awaits || !is_identity(scaling) ? scaling : at::Tensor();
}

/// Rows that reach both ends of each column, of the type and on the device of `like`.
at::Tensor ends_of(const Columns& columns, const at::Tensor& like);

/// Turns the identity `scaling` into one that gives `columns` that `scale`.
void fit_scaling(const at::Tensor& scaling, const Columns& columns, Scale scale);

/// `raw`, scaled, for units that take only [low, high]. Without a scaling, values outside that are
/// an error that names the `owner`; with one, they are new extremes, and are clamped if it
/// `clamps`.
at::Tensor scaled_within(std::string_view owner, const at::Tensor& raw, const at::Tensor& scaling,
                         double low, double high, bool clamps = true);

} // namespace liestack::detail
