#include "nn/rbm/state_product.h"

#include "backend/cpu/transpose.h"
#include "backend/cpu/vectorize.h"
#include "backend/products.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace liestack::detail {
namespace {

constexpr int64_t kPanelWidth = 64;

// Fewer rows do not repay the copy into panels.
constexpr int64_t kLeastRowsForPanels = 200;

// A table holds every sum of this many rows of a panel, and this many tables fill the first cache.
constexpr int64_t kTableBits = 4;
constexpr int64_t kTablesAtOnce = 6;

constexpr int64_t kPanelRowsPerThread = 8192;

/// One row of a panel, which stays in registers.
template <typename Set> struct Strip {
  using Vector [[gnu::vector_size(Set::kBytes)]] = float;
  static constexpr int64_t kLanes = Set::kBytes / sizeof(float);

  static Strip of(const float* row) {
    Strip strip;
#pragma GCC unroll 16
    for (int64_t j = 0; j < kPanelWidth / kLanes; ++j) {
      std::memcpy(&strip.parts[j], row + (j * kLanes), sizeof(Vector));
    }
    return strip;
  }

  void add(const float* row, float factor = 1) {
#pragma GCC unroll 16
    for (int64_t j = 0; j < kPanelWidth / kLanes; ++j) {
      Vector part;
      std::memcpy(&part, row + (j * kLanes), sizeof(Vector));
      parts[j] += factor * part;
    }
  }

  void store(float* row) const {
#pragma GCC unroll 16
    for (int64_t j = 0; j < kPanelWidth / kLanes; ++j) {
      std::memcpy(row + (j * kLanes), &parts[j], sizeof(Vector));
    }
  }

  Vector parts[kPanelWidth / kLanes] = {};
};

// A copy of a fixed size needs no call.
void copy_strip(const float* from, int64_t columns, float* to) {
  if (columns == kPanelWidth) {
    std::memcpy(to, from, kPanelWidth * sizeof(float));
  } else {
    std::copy_n(from, columns, to);
  }
}

bool is_own_float(const at::Tensor& matrix) {
  return matrix.scalar_type() == at::kFloat && is_plain(matrix) && !is_watched(matrix);
}

// Zeros pad the last panel, and the rows of each to whole runs of tables.
at::Tensor panels_of(const at::Tensor& matrix) {
  constexpr int64_t kRun = kTableBits * kTablesAtOnce;
  const int64_t depth = matrix.size(0);
  const int64_t width = matrix.size(1);
  at::Tensor panels =
      matrix.new_empty({at::divup(width, kPanelWidth), at::divup(depth, kRun) * kRun, kPanelWidth});
  for (int64_t first = 0; first < width; first += kPanelWidth) {
    float* panel = panels.data_ptr<float>() + (first * panels.size(1));
    const float* source = matrix.const_data_ptr<float>() + (first * matrix.stride(1));
    const int64_t columns = std::min(kPanelWidth, width - first);
    std::fill(panel + (columns < kPanelWidth ? 0 : depth * kPanelWidth), panel + panels.stride(0),
              0);
    if (matrix.is_contiguous()) {
      for (int64_t k = 0; k < depth; ++k) {
        copy_strip(source + (k * width), columns, panel + (k * kPanelWidth));
      }
    } else {
      transpose(panel, kPanelWidth, source, depth, columns, depth);
    }
  }
  return panels;
}

// By its bits, which is the quicker in a scalar loop. So −0 counts too, which does no harm.
int32_t is_nonzero(float entry) {
  return std::bit_cast<uint32_t>(entry) != 0 ? 1 : 0;
}

/// The rows of states, and what one pass over them finds.
struct StateRows {
  explicit StateRows(const at::Tensor& states)
      : entries(states.const_data_ptr<float>()), rows(states.size(0)), depth(states.size(1)),
        starts(rows + 1) {
    vectorized([&] {
      for (int64_t i = 0; i < rows; ++i) {
        const float* own = row(i);
        int32_t nonzeros = 0;
        int32_t ones = 0;
        for (int64_t k = 0; k < depth; ++k) {
          nonzeros += is_nonzero(own[k]);
          ones += own[k] == 1 ? 1 : 0;
        }
        starts[i + 1] = starts[i] + nonzeros + 1;
        are_binary = are_binary && ones == nonzeros;
      }
    });
  }

  [[nodiscard]] const float* row(int64_t i) const { return entries + (i * depth); }

  const float* entries;
  int64_t rows, depth;

  /// Of each row's list of nonzero entries. It has a spare one, so that filling it needs no branch.
  std::vector<int64_t> starts;
  bool are_binary = true;
};

// `sum_up(Set, panel, sums)` writes a strip for each row, at a cost of `work` strips.
template <typename SumUp>
at::Tensor by_panels(const at::Tensor& panels, int64_t rows, int64_t width, double work,
                     const SumUp& sum_up) {
  at::Tensor product = panels.new_empty({rows, width});
  const auto grain = 1 + static_cast<int64_t>(kPanelRowsPerThread / work);
  parallel_for(panels.size(0), grain, [&](int64_t begin, int64_t end) {
    const at::Tensor scratch = panels.new_empty({rows, kPanelWidth});
    auto* sums = scratch.data_ptr<float>();
    for (int64_t number = begin; number < end; ++number) {
      const float* panel = panels.const_data_ptr<float>() + (number * panels.stride(0));
      with_target([&]<typename Set>(Set set) { Set::run([&] { sum_up(set, panel, sums); }); });
      float* out = product.data_ptr<float>() + (number * kPanelWidth);
      const int64_t columns = std::min(kPanelWidth, width - (number * kPanelWidth));
      for (int64_t i = 0; i < rows; ++i) {
        copy_strip(sums + (i * kPanelWidth), columns, out + (i * width));
      }
    }
  });
  return product;
}

auto sums_by_lists(const StateRows& states) {
  std::vector<int32_t> lists(states.starts.back());
  for (int64_t i = 0; i < states.rows; ++i) {
    const float* row = states.row(i);
    int32_t* place = &lists[states.starts[i]];
#pragma GCC unroll 8
    for (int32_t k = 0; k < states.depth; ++k) {
      *place = k;
      place += is_nonzero(row[k]);
    }
  }
  return [&states, lists = std::move(lists)]<typename Set>(Set, const float* panel, float* sums) {
    for (int64_t i = 0; i < states.rows; ++i) {
      Strip<Set> sum;
      for (int64_t at = states.starts[i]; at + 1 < states.starts[i + 1]; ++at) {
        sum.add(panel + (lists[at] * kPanelWidth), states.row(i)[lists[at]]);
      }
      sum.store(sums + (i * kPanelWidth));
    }
  };
}

// The method of the Four Russians. Table t is of the rows t, t + `tables`, t + 2 · `tables`, ….
auto sums_by_tables(const StateRows& states, int64_t tables) {
  std::vector<uint8_t> codes(states.rows * tables);
  for_each_item(states.rows, states.depth, [&](int64_t i) {
    uint8_t* own = &codes[i * tables];
    for (int64_t bit = 0; bit < kTableBits && bit * tables < states.depth; ++bit) {
      const float* entries = states.row(i) + (bit * tables);
      const int64_t count = std::min(tables, states.depth - (bit * tables));
#pragma omp simd
      for (int64_t t = 0; t < count; ++t) {
        own[t] |= static_cast<int32_t>(entries[t]) << static_cast<int32_t>(bit);
      }
    }
  });
  return [rows = states.rows, tables,
          codes = std::move(codes)]<typename Set>(Set, const float* panel, float* sums) {
    alignas(64) float table[kTablesAtOnce][1U << kTableBits][kPanelWidth];
    std::fill_n(sums, rows * kPanelWidth, 0);
    for (int64_t first = 0; first < tables; first += kTablesAtOnce) {
      for (int64_t t = 0; t < kTablesAtOnce; ++t) {
        Strip<Set>().store(table[t][0]);
        for (unsigned code = 1; code < 1U << kTableBits; ++code) {
          auto sum = Strip<Set>::of(table[t][code & (code - 1)]);
          sum.add(panel + ((first + t + (std::countr_zero(code) * tables)) * kPanelWidth));
          sum.store(table[t][code]);
        }
      }
      const uint8_t* own = &codes[first];
      for (int64_t i = 0; i < rows; ++i, own += tables) {
        auto sum = Strip<Set>::of(sums + (i * kPanelWidth));
#pragma GCC unroll 8
        for (int64_t t = 0; t < kTablesAtOnce; ++t) {
          sum.add(table[t][own[t]]);
        }
        sum.store(sums + (i * kPanelWidth));
      }
    }
  };
}

} // namespace

StateProduct::StateProduct(at::Tensor matrix, int64_t rows) : matrix_(std::move(matrix)) {
  if (rows >= kLeastRowsForPanels && 2 * matrix_.size(1) >= kPanelWidth && is_own_float(matrix_)) {
    panels_ = panels_of(matrix_);
  }
}

at::Tensor StateProduct::operator()(const at::Tensor& states) const {
  if (!panels_.defined() || !is_own_float(states) || !states.is_contiguous()) {
    return matrix_product(states, matrix_);
  }
  const StateRows found(states);
  const int64_t width = matrix_.size(1);
  const int64_t tables = panels_.size(1) / kTableBits;
  // For one panel, in the time that a list takes for one entry.
  const auto of_lists = static_cast<double>(found.starts.back());
  const double of_tables =
      found.are_binary ? static_cast<double>(tables * (found.rows + 30)) * 0.75 : HUGE_VAL;
  const double of_dense = static_cast<double>(states.numel() * width) /
                          static_cast<double>(2 * panels_.size(0) * kPanelWidth);
  if (of_dense <= std::min(of_lists, of_tables)) {
    return matrix_product(states, matrix_);
  }
  return of_lists < of_tables
             ? by_panels(panels_, found.rows, width, of_lists, sums_by_lists(found))
             : by_panels(panels_, found.rows, width, of_tables, sums_by_tables(found, tables));
}

} // namespace liestack::detail
