#include "backend/cpu/gemm.h"

#include "backend/cpu/transpose.h"
#include "backend/cpu/vectorize.h"

#include <c10/core/CPUAllocator.h>

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

namespace liestack::detail {
namespace {

// A tile of the result stays in registers. A panel of the right factor, as wide as a tile, and a
// block of the left one stay in the second-level cache.
constexpr int64_t kMostTileRows = 8;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockRows = 528;
constexpr int64_t kWidestPanel = 64;

// Rows that are a power of two apart would share one set of the cache.
constexpr int64_t kPackedStep = kBlockDepth + 16;

// Up to this step a factor is read where it lies.
constexpr int64_t kNearStep = 128;

/// One tile: `Gemm` with a right factor by rows, which are padded to whole vectors.
using TileKernel = void (*)(const Gemm&);

template <typename Set, int Rows, int Vectors>
[[gnu::always_inline]] inline void compute_tile(const Gemm& tile) {
  using Vector [[gnu::vector_size(Set::kBytes)]] = float;
  constexpr int64_t kLanes = Set::kBytes / sizeof(float);
  Vector sums[Rows][Vectors] = {};
  const float* left = tile.left.data;
  const float* right = tile.right.data;
  for (int64_t k = tile.depth; k > 0; --k) {
    Vector row[Vectors];
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      std::memcpy(&row[j], right + (j * kLanes), sizeof(Vector));
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) {
        sums[i][j] += left[i * tile.left.row_step] * row[j];
      }
    }
    left += tile.left.column_step;
    right += tile.right.row_step;
  }
  const auto [out, step, weight, keep] =
      std::tuple(tile.out, tile.out_step, tile.weight, tile.keep);
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      Vector result = weight * sums[i][j];
      if (keep != 0) {
        Vector kept;
        std::memcpy(&kept, out + (i * step) + (j * kLanes), sizeof(Vector));
        result += keep * kept;
      }
      std::memcpy(out + (i * step) + (j * kLanes), &result, sizeof(Vector));
    }
  }
}

template <typename Set> struct Kernels {
  static constexpr int64_t kLanes = Set::kBytes / sizeof(float);
  static constexpr int kVectors = Set::kBytes == 64 ? 4 : 2; // As the registers allow.
  static constexpr int64_t kWidth = kLanes * kVectors;

  // A narrow tile needs more rows to keep both multipliers busy, and has the registers for them.
  static constexpr int64_t tile_rows(int64_t width) {
    return 2 * width <= kWidth ? kMostTileRows : 6;
  }

  template <int... Index>
  static constexpr auto table(std::integer_sequence<int, Index...> /*all*/) {
    return std::array<TileKernel, sizeof...(Index)>{[](const Gemm& tile) {
      constexpr int kWide = (Index % kVectors) + 1;
      if constexpr (constexpr int kRows = (Index / kVectors) + 1;
                    kRows <= tile_rows(kWide * kLanes)) {
        Set::run([&] { compute_tile<Set, kRows, kWide>(tile); });
      }
    }...};
  }

  static void multiply_tile(const Gemm& tile) {
    static constexpr auto kTable =
        table(std::make_integer_sequence<int, kMostTileRows * kVectors>());
    const TileKernel kernel = kTable[((tile.rows - 1) * kVectors) + ((tile.columns - 1) / kLanes)];
    if (tile.columns % kLanes == 0) {
      kernel(tile);
      return;
    }
    std::array<float, kMostTileRows * kWidth> padded;
    kernel({padded.data(), kWidth, tile.left, tile.right, tile.rows, tile.columns, tile.depth,
            tile.weight, 0});
    Set::run([&] {
      for (int64_t i = 0; i < tile.rows; ++i) {
        float* out = tile.out + (i * tile.out_step);
#pragma omp simd
        for (int64_t j = 0; j < tile.columns; ++j) {
          out[j] = padded[(i * kWidth) + j] + (tile.keep != 0 ? tile.keep * out[j] : 0);
        }
      }
    });
  }

  static Operand packed_panel(float* memory, const Operand& panel, int64_t depth, int64_t width) {
    if (panel.column_step == 1 && panel.row_step <= kNearStep && width % kLanes == 0) {
      return panel;
    }
    const int64_t step = (width + kLanes - 1) / kLanes * kLanes;
    if (width != step) {
      std::fill_n(memory, depth * step, 0);
    }
    if (panel.column_step != 1) {
      transpose(memory, step, panel.data, panel.column_step, width, depth);
      return {memory, step, 1};
    }
    Set::run([&] {
      for (int64_t k = 0; k < depth; ++k) {
        if (width == kWidth) {
          std::memcpy(memory + (k * kWidth), panel.at(k, 0), kWidth * sizeof(float));
        } else {
          std::copy_n(panel.at(k, 0), width, memory + (k * step));
        }
      }
    });
    return {memory, step, 1};
  }

  // The rows [top, bottom) and columns [first, last) of the result.
  static void multiply(const Gemm& gemm, int64_t top, int64_t bottom, int64_t first, int64_t last) {
    static thread_local const c10::DataPtr memory = c10::GetCPUAllocator()->allocate(
        ((kBlockDepth * kWidestPanel) + (kBlockRows * kPackedStep)) * sizeof(float));
    auto* const panel_memory = static_cast<float*>(memory.get());
    float* const block_memory = panel_memory + (kBlockDepth * kWidestPanel);
    const int64_t block_depth = even_share(gemm.depth, kBlockDepth, 16);
    const int64_t block_rows = even_share(bottom - top, kBlockRows, 24);

    for (int64_t block_top = top; block_top < bottom; block_top += block_rows) {
      const int64_t block_bottom = std::min(bottom, block_top + block_rows);
      for (int64_t k = 0; k < gemm.depth; k += block_depth) {
        Gemm tile = gemm;
        tile.depth = std::min(block_depth, gemm.depth - k);
        tile.keep = k == 0 ? gemm.keep : 1;
        Operand block{gemm.left.at(block_top, k), gemm.left.row_step, gemm.left.column_step};
        if (block.column_step > kNearStep) {
          transpose(block_memory, kPackedStep, block.data, block.column_step, tile.depth,
                    block_bottom - block_top);
          block = {block_memory, kPackedStep, 1};
        }
        for (int64_t j = first; j < (gemm.only_lower_triangle ? block_bottom : last); j += kWidth) {
          const int64_t width = std::min(kWidth, last - j);
          tile.right = packed_panel(
              panel_memory, {gemm.right.at(k, j), gemm.right.row_step, gemm.right.column_step},
              tile.depth, width);
          for (int64_t i = gemm.only_lower_triangle ? std::max(block_top, j) : block_top;
               i < block_bottom; i += tile.rows) {
            tile.rows = std::min(tile_rows(width), block_bottom - i);
            const int64_t to_diagonal = (i + tile.rows - j + kLanes - 1) / kLanes * kLanes;
            tile.columns = gemm.only_lower_triangle ? std::min(width, to_diagonal) : width;
            tile.out = gemm.out + (i * gemm.out_step) + j;
            tile.left = {block.at(i - block_top, 0), block.row_step, block.column_step};
            multiply_tile(tile);
          }
        }
      }
    }
  }

  // The size of the fewest equal pieces of `size` that are at most `most`, as a multiple of `unit`.
  static int64_t even_share(int64_t size, int64_t most, int64_t unit) {
    if (size <= most) {
      return size;
    }
    const int64_t pieces = (size + most - 1) / most;
    return (((size + pieces - 1) / pieces) + unit - 1) / unit * unit;
  }
};

} // namespace

bool gemm_is_faster(int64_t rows, int64_t columns, int64_t depth, bool only_lower_triangle) {
  // The BLAS spends more on each call than on such a product.
  const int64_t longest = std::max({rows, columns, depth});
  const bool is_tiny = longest <= 16;
  const bool is_small = longest <= 128 && std::min({rows, columns, depth}) <= 32;
  // Few rows do not repay packing a deep panel, and with few columns the vectors are idle.
  const bool is_wide = (rows >= 8 || depth <= 8) && columns >= 8;
  const OwnProducts kind = is_small              ? OwnProducts::Small
                           : only_lower_triangle ? OwnProducts::Halves
                                                 : OwnProducts::All;
  return depth > 0 && (is_tiny || (is_wide && kind <= processor().own_products));
}

void run(const Gemm& gemm) {
  constexpr int64_t kWorkPerThread = 1 << 19;
  const int64_t work = gemm.rows * gemm.columns * gemm.depth;
  with_target([&]<typename Set>(Set) {
    if (work < 2 * kWorkPerThread || at::in_parallel_region()) {
      Kernels<Set>::multiply(gemm, 0, gemm.rows, 0, gemm.columns);
      return;
    }
    const int64_t parts = std::min<int64_t>(work / kWorkPerThread, at::get_num_threads());
    const bool by_columns =
        !gemm.only_lower_triangle && gemm.columns >= std::max(gemm.rows, parts * kWidestPanel);
    const auto border = [&](int64_t part) {
      const double share = static_cast<double>(part) / static_cast<double>(parts);
      const int64_t size = by_columns ? gemm.columns : gemm.rows;
      const int64_t unit = by_columns ? Kernels<Set>::kLanes : 1;
      const double place =
          static_cast<double>(size) * (gemm.only_lower_triangle ? std::sqrt(share) : share);
      return part == parts ? size : std::llround(place) / unit * unit;
    };
    parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
      if (by_columns) {
        Kernels<Set>::multiply(gemm, 0, gemm.rows, border(begin), border(end));
      } else {
        Kernels<Set>::multiply(gemm, border(begin), border(end), 0, gemm.columns);
      }
    });
  });
}

} // namespace liestack::detail
