// Training on data that is never in memory as floats: a mapped file, and a wide sparse matrix.
#include "suites.h"
#include "timing.h"

#include <ATen/ATen.h>
#include <liestack/nn/lie_autoencoder.h>
#include <liestack/train/fine_tune.h>
#include <liestack/train/pretrain.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

namespace bench {
namespace {

constexpr int64_t kPixels = 784;

// The process's own memory, without the pages of mapped files.
double anonymous_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kibibytes = 0; word == "RssAnon:" && status >> kibibytes) {
      return kibibytes * 1024 / 1e6;
    }
  }
  return 0;
}

// One epoch of each stage. It returns the microseconds per row, and reports the peak of memory.
double train_on(const at::Tensor& inputs, benchmark::State& state) {
  std::atomic<bool> is_done = false;
  double peak = 0;
  std::thread watcher([&] {
    for (; !is_done; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      peak = std::max(peak, anonymous_megabytes());
    }
  });
  const double seconds = seconds_of([&] {
    const std::vector<liestack::AnyLayer> layers{liestack::LieAutoencoder(inputs.size(1), 32),
                                                 liestack::LieAutoencoder(32, 16)};
    const auto options = liestack::TrainOptions().epochs(1);
    liestack::pretrain(layers, inputs, options);
    liestack::fine_tune(liestack::make_classifier(layers, 10), inputs,
                        at::randint(10, {inputs.size(0)}, at::kLong), options);
  });
  is_done = true;
  watcher.join();
  state.SetIterationTime(seconds);
  state.counters["megabytes"] = peak;
  return 1e6 * seconds / static_cast<double>(inputs.size(0));
}

void mapped_file(benchmark::State& state, const std::filesystem::path& path) {
  constexpr int64_t kRows = 5'000'000;
  constexpr int64_t kRowsInMemory = 500'000;
  {
    std::ofstream file(path, std::ios::binary);
    const at::Tensor block = at::randint(256, {10'000, kPixels}, at::kByte);
    for (int64_t row = 0; row < kRows; row += block.size(0)) {
      file.write(static_cast<const char*>(block.const_data_ptr()), block.numel());
    }
  }
  for ([[maybe_unused]] const auto iteration : state) {
    const at::Tensor mapped =
        at::from_file(path.string(), false, kRows * kPixels, at::kByte).view({kRows, kPixels});
    const double of_file = train_on(mapped, state);
    const benchmark::Counter megabytes = state.counters["megabytes"];
    state.counters["ratio"] =
        of_file / train_on(mapped.slice(0, 0, kRowsInMemory).to(at::kFloat), state);
    state.counters["microseconds_per_row"] = of_file;
    state.counters["megabytes"] = megabytes;
  }
  std::filesystem::remove(path);
}

void sparse_matrix(benchmark::State& state) {
  constexpr int64_t kRows = 100'000;
  constexpr int64_t kColumns = 50'000;
  const at::Tensor rows = at::arange(kRows).repeat_interleave(20);
  const at::Tensor matrix =
      at::sparse_coo_tensor(at::stack({rows, at::randint_like(rows, kColumns)}),
                            at::rand(rows.sizes()), {kRows, kColumns})
          .coalesce();
  for ([[maybe_unused]] const auto iteration : state) {
    state.counters["microseconds_per_row"] = train_on(matrix, state);
  }
}

} // namespace

void add_large_data(const std::string& file) {
  add("large/mapped", [=](auto& state) { mapped_file(state, file); })->Iterations(1);
  add("large/sparse", sparse_matrix)->Iterations(1);
}

} // namespace bench
