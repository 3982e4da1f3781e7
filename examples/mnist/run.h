#pragma once

#include "cluster.h"
#include "dataset.h"
#include "json.h"
#include "pipeline.h"

#include <chrono>

namespace mnist {

/// One run of `train`, `autoencode` or `sample`: its data, and its folder with the checkpoints.
/// metrics.json is written last, so it marks a finished run.
class Run {
 public:
  /// Throws if the folder holds another run, unless `places` says what to do about it.
  Run(const std::string& command, const Settings& settings, const Places& places);

  /// Whether --resume found nothing left to do.
  [[nodiscard]] bool already_finished() const { return already_finished_; }

  /// Whether this process prints and writes.
  [[nodiscard]] bool leads() const { return cluster_.rank == 0; }

  [[nodiscard]] const Dataset& data() const { return data_; }
  [[nodiscard]] std::filesystem::path file(const std::string& name) const {
    return places_.out / name;
  }

  /// Progress, Ctrl-C, checkpoints and the other processes.
  [[nodiscard]] StageOptions stages() const;

  /// Writes metrics.json and removes the checkpoints.
  void finish(Json metrics) const;

 private:
  void claim_folder();
  void remove_checkpoints() const;

  Places places_;
  Json description_;
  Dataset data_;
  Cluster cluster_;
  bool already_finished_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The device that --device names, once it has proved usable.
at::Device usable_device(const std::string& name);

void create_out_folder(const std::filesystem::path& folder);

/// What tells one data set from another.
Json fingerprint(const Dataset& data);

/// Throws, naming the first difference, unless the run `saved` in `folder` is the one `described`.
void check_same_run(const Json& saved, const Json& described, const std::filesystem::path& folder);

} // namespace mnist
