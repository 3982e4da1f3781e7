#pragma once

#include "run/description.h"

#include <map>

namespace mnist {

/// In a run's record: the release that began it.
constexpr const char* kRelease = "release";

/// How to write each result of a run, by the name of its file.
using Outputs = std::map<std::string, std::function<void(const std::filesystem::path&)>>;

/// The --out folder of a run. It deletes only what a run wrote, and an earlier run's results stay
/// until the new ones are ready. checkpoints/run.json marks an unfinished run, and metrics.json a
/// finished one.
class RunFolder {
 public:
  RunFolder(Places places, liestack::RunDescription description)
      : places_(std::move(places)), description_(std::move(description)) {}

  /// Whether --resume finds this very run finished. Throws if it finds only another.
  [[nodiscard]] bool holds_finished_run(const Dataset& data) const;

  /// Prepares for a run that writes the files `names`. Throws if something is in the way, unless
  /// --resume or --overwrite says what to do about it.
  void claim(std::vector<std::string> names) const;

  [[nodiscard]] std::filesystem::path checkpoint(const std::string& stage) const {
    return checkpoints() / (stage + ".pt");
  }

  /// Writes the results, and removes the checkpoints.
  void finish(const Outputs& outputs, Json results) const;

 private:
  [[nodiscard]] std::filesystem::path checkpoints() const { return places_.out / "checkpoints"; }
  [[nodiscard]] std::filesystem::path record() const { return checkpoints() / "run.json"; }
  [[nodiscard]] std::filesystem::path metrics() const { return places_.out / "metrics.json"; }
  [[nodiscard]] std::optional<Json> unfinished_run() const;
  void remove_checkpoints() const;

  Places places_;
  liestack::RunDescription description_;
};

void create_out_folder(const std::filesystem::path& folder);

} // namespace mnist
