#pragma once

#include "model/pipeline.h"
#include "run/cluster.h"
#include "run/run_folder.h"

#include <chrono>

namespace mnist {

/// One run of `train`, `autoencode` or `sample`: its data, its folder and the other processes.
class Run {
 public:
  /// `files` are those that the run will write. Throws if the folder holds another run, unless
  /// `places` says what to do about it.
  Run(const std::string& command, const Settings& settings, const Places& places,
      const std::vector<std::string>& files);

  /// Whether --resume found nothing left to do.
  [[nodiscard]] bool already_finished() const { return already_finished_; }

  /// Whether this process prints and writes.
  [[nodiscard]] bool leads() const { return cluster_.rank == 0; }

  [[nodiscard]] const Dataset& data() const { return data_; }

  /// Those given, with enough epochs for the data.
  [[nodiscard]] const Settings& settings() const { return settings_; }

  /// Progress, Ctrl-C, checkpoints, the other processes, and a note of each plan.
  [[nodiscard]] Stages stages() const;

  /// Writes `outputs` and metrics.json, and removes the checkpoints.
  void finish(const Outputs& outputs, Json metrics) const;

 private:
  Places places_;
  Dataset data_;
  Settings settings_;
  bool has_short_epochs_;
  RunFolder folder_;
  Cluster cluster_;
  bool already_finished_ = false;
  mutable std::vector<Json> plans_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The files of `stack`: model.pt and stack.pt.
Outputs model_files(const liestack::Stack& stack);

/// An entry of `Outputs` for a picture.
Outputs::mapped_type file_of(std::string bytes);

} // namespace mnist
