#pragma once

#include "liestack/nn/dense.h"
#include "nn/sparse/sparse_rows.h"
#include "train/data/selection.h"

#include <optional>

namespace liestack::detail {

/// Data, as batches in a model's type and on its device. It is the user's own tensor, of any real
/// type and layout, behind any maps, and is never copied whole unless that is asked for.
class Rows {
 public:
  using Map = std::function<at::Tensor(const at::Tensor&)>;

  /// All dimensions but the first are flattened.
  Rows(const at::Tensor& source, const at::TensorOptions& options);

  /// The user's `inputs` for the `first` layer. It checks their shape and type, but no value.
  static Rows for_layer(const at::Tensor& inputs, const Dense& first);

  [[nodiscard]] int64_t size() const { return source_.size(0); }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] const at::TensorOptions& options() const { return options_; }

  /// Where `batch` takes its indices without moving them.
  [[nodiscard]] at::Device home() const { return source_.device(); }

  /// The stored entries, if the rows are sparse and not mapped.
  [[nodiscard]] const SparseRows* sparse() const {
    return sparse_ && maps_.empty() ? &*sparse_ : nullptr;
  }

  [[nodiscard]] at::Tensor batch(const at::Tensor& indices) const;

  /// The same for any number of rows.
  [[nodiscard]] at::Tensor in_pieces(const at::Tensor& indices) const;

  /// The rows [begin, end), without a copy where the source has them as they are wanted.
  [[nodiscard]] at::Tensor slice(int64_t begin, int64_t end) const;

  /// How many rows to take at a time in a pass over all.
  [[nodiscard]] int64_t piece_rows() const;

  /// Rows that stand for those of `selection`: all of them, up to `most_entries`.
  [[nodiscard]] at::Tensor sample(const Selection& selection,
                                  int64_t most_entries = int64_t{1} << 24) const;

  /// The same rows, converted from their source to float64 instead.
  [[nodiscard]] Rows in_float64() const;

  /// Some rows of `selection` in float64, if their own type has more digits than a float32 batch.
  /// Otherwise it is undefined.
  [[nodiscard]] at::Tensor unrounded(const Selection& selection) const;

  /// `map` of each batch, which is `width` wide. Nothing is computed yet.
  [[nodiscard]] Rows mapped(Map map, int64_t width) const;

  /// The same rows, mapped once, if they fit the `memory_budget` of that option. Only those of
  /// `selection` are read, and the others hold anything.
  [[nodiscard]] Rows kept(std::optional<int64_t> budget, const Selection& selection) const;

  /// The same rows, with their source on the model's device if it fits likewise.
  [[nodiscard]] Rows on_device(std::optional<int64_t> budget) const;

 private:
  [[nodiscard]] at::Tensor finished(at::Tensor rows) const;

  at::Tensor source_;
  std::optional<SparseRows> sparse_;
  at::TensorOptions options_;
  std::vector<Map> maps_;
  int64_t width_, widest_;
};

/// The bytes that a run on `device` may fill with what it could also compute or fetch again.
int64_t memory_budget(std::optional<int64_t> asked, at::Device device, int64_t rows);

/// `map` of pieces of `count` rows in all, each given as [begin, end), joined without autograd.
at::Tensor join_pieces(int64_t count, int64_t rows_each,
                       const std::function<at::Tensor(int64_t begin, int64_t end)>& map);

} // namespace liestack::detail
