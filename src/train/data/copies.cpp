#include "train/data/copies.h"

#include "support/checksum.h"

#include <c10/util/flat_hash_map.h>

#include <numeric>
#include <span>

namespace liestack::detail {
namespace {

constexpr int64_t kMostRowsCompared = 1 << 20;

// Numbers the distinct rows as they first appear, which does not depend on the data's units.
at::Tensor kinds_in(const Selection& selection, const at::Tensor& keys) {
  const at::Tensor kinds =
      keys.defined() ? keys.index_select(0, selection.indices()) : selection.indices().clone();
  ska::flat_hash_map<int64_t, int64_t> numbers;
  for (int64_t& each : std::span(kinds.data_ptr<int64_t>(), kinds.numel())) {
    each = numbers.emplace(each, numbers.size()).first->second;
  }
  return kinds;
}

/// The distinct rows of a selection in a random order.
struct Shuffle {
  Shuffle(const Selection& selection, const at::Tensor& keys, const at::Tensor& labels,
          const Noise& noise) {
    const at::Tensor kinds = kinds_in(selection, keys);
    count = kinds.max().item<int64_t>() + 1;
    places = noise.permutation(count).argsort().index_select(0, kinds);
    classes =
        labels.defined() ? labels.index_select(0, selection.indices()) : at::zeros_like(kinds);
  }

  /// `is_held` has a flag for each place.
  [[nodiscard]] Split cut(const Selection& selection, const at::Tensor& is_held) const {
    const at::Tensor order = places.argsort(/*stable=*/true, 0, /*descending=*/false);
    const at::Tensor held = is_held.index_select(0, places.index_select(0, order));
    return {selection.part(order.masked_select(~held)), selection.part(order.masked_select(held))};
  }

  int64_t count;

  /// For each row of the selection.
  at::Tensor places, classes;
};

} // namespace

at::Tensor keys_of(const Rows& rows, const Selection& selection) {
  if (rows.size() > kMostRowsCompared) {
    return {};
  }
  const at::Tensor keys = at::zeros({rows.size()}, at::kLong);
  for (int64_t number = 0; number < selection.pieces(rows.piece_rows()); ++number) {
    const at::Tensor indices = selection.piece(number, rows.piece_rows()).indices.contiguous();
    const at::Tensor batch = rows.batch(indices).cpu();
    const size_t size = batch.nbytes() / batch.size(0);
    for (int64_t i = 0; i < batch.size(0); ++i) {
      keys.data_ptr<int64_t>()[indices.const_data_ptr<int64_t>()[i]] = static_cast<int64_t>(
          std::hash<std::string_view>()(bytes_in(batch).substr(i * size, size)));
    }
  }
  return keys;
}

Selection distinct(const Selection& selection, const at::Tensor& keys) {
  return keys.defined() ? selection.merged(kinds_in(selection, keys)) : selection;
}

bool are_observations(const Selection& selection, const at::Tensor& keys,
                      const at::Tensor& pair_keys, bool has_classes) {
  constexpr int64_t kManyCopies = 5;
  const at::Tensor copies = kinds_in(selection, pair_keys).bincount();
  const int64_t pairs = copies.size(0);
  // A common factor of the counts only says that the table was repeated.
  const auto* counts = copies.const_data_ptr<int64_t>();
  const int64_t factor =
      std::reduce(counts, counts + pairs, int64_t{0}, std::gcd<int64_t, int64_t>);
  const int64_t inputs = distinct(selection, keys).size();
  // A table of frequencies lists each input once with each target, so that holding out one of its
  // rows would leave only the evidence against it.
  const Selection listed = selection.merged(kinds_in(selection, {}));
  const bool holds_frequencies = listed.size() == pairs && (has_classes || pairs <= 2 * inputs) &&
                                 listed.effective_size() < 0.99 * static_cast<double>(pairs);
  return selection.size() >= kManyCopies * factor * pairs ||
         (4 * pairs >= 5 * inputs && !holds_frequencies);
}

Split split(const Selection& selection, const at::Tensor& keys, const at::Tensor& labels,
            double share, const Noise& noise) {
  if (share == 0) { // In the order that a split would give.
    return {selection.part(noise.permutation(selection.size())), Selection(0)};
  }
  const Shuffle shuffle(selection, keys, labels, noise);
  const at::Tensor lasts = at::zeros({shuffle.classes.max().item<int64_t>() + 1}, at::kLong)
                               .scatter_reduce_(0, shuffle.classes, shuffle.places, "amax");
  const at::Tensor is_spare = at::ones({shuffle.count}, at::kBool)
                                  .index_fill_(0, lasts.index_select(0, shuffle.classes), false);
  const int64_t held = std::llround(share * static_cast<double>(shuffle.count));
  const Split parts = shuffle.cut(selection, is_spare & is_spare.cumsum(0).le(held));
  TORCH_CHECK(parts.held.size() > 0 && held < shuffle.count, "validation_split ", share, " of ",
              shuffle.count, " distinct rows leaves none to ",
              held < shuffle.count ? "validate" : "train", " on");
  return parts;
}

std::vector<Split> folds(const Selection& selection, const at::Tensor& keys,
                         const at::Tensor& labels, int64_t count, const Noise& noise) {
  const Shuffle shuffle(selection, keys, labels, noise);
  const at::Tensor classes = at::zeros({shuffle.count}, at::kLong)
                                 .scatter_reduce_(0, shuffle.places, shuffle.classes, "amax");
  const at::Tensor is_spare = classes.bincount().index_select(0, classes) > 1;
  const at::Tensor turns =
      classes.argsort(/*stable=*/true, 0, /*descending=*/false).argsort() % count;
  std::vector<Split> splits;
  for (int64_t turn = 0; turn < count; ++turn) {
    if (Split parts = shuffle.cut(selection, is_spare & (turns == turn)); parts.held.size() > 0) {
      splits.push_back(std::move(parts));
    }
  }
  return splits;
}

} // namespace liestack::detail
