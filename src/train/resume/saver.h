#pragma once

#include "liestack/train/options.h"
#include "stiefel/tag/constraint.h"
#include "support/named_tensors.h"

namespace liestack::detail {

/// Writes a run's snapshots, and keeps the model of the last one. Going back to that after an error
/// lets the caller make the same call again with the model that it holds.
class Saver {
 public:
  /// Until there is a snapshot, it keeps `model` as it is now, with its tags.
  Saver(NamedTensors model, Checkpointer checkpoint);

  /// Says that the checkpoint holds the model as it is now.
  void keep_model();

  void save(const Snapshot& snapshot);
  void go_back() const;

 private:
  [[nodiscard]] bool has_stored(const Snapshot& snapshot) const;

  Checkpointer checkpoint_;
  NamedTensors model_, values_;
  std::map<std::string, Constraint> tags_;
};

} // namespace liestack::detail
