#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

using Action = std::function<void()>;

inline double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Times `work` in turn with `reference`, so that a noisy machine slows both alike, and reports
/// the median of their ratios as "ratio". `reset` runs untimed before each `work`. It returns the
/// median seconds of `work`.
inline double report_ratio(
    benchmark::State& state, const Action& work, const Action& reference,
    const Action& reset = [] {}) {
  std::vector<double> ratios;
  std::vector<double> times;
  for ([[maybe_unused]] const auto iteration : state) {
    reference(); // The reference gets a warm cache.
    const double unit = seconds_of(reference);
    reset();
    const double seconds = seconds_of(work);
    state.SetIterationTime(seconds);
    times.push_back(seconds);
    ratios.push_back(seconds / unit);
  }
  state.counters["ratio"] = median(ratios);
  return median(times);
}

/// Registers a benchmark that sets its own time.
inline auto* add(const std::string& name, const std::function<void(benchmark::State&)>& run) {
  const char* text = name.c_str(); // Google Benchmark 1.7 takes no string.
  return benchmark::RegisterBenchmark(text, run)->UseManualTime()->Unit(benchmark::kMillisecond);
}

} // namespace bench
