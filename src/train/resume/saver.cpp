#include "train/resume/saver.h"

#include "stiefel/tag/tag_storage.h"

#include <ATen/autocast_mode.h>

namespace liestack::detail {

Saver::Saver(NamedTensors model, Checkpointer checkpoint)
    : checkpoint_(std::move(checkpoint)), model_(std::move(model)) {
  keep_model();
}

void Saver::keep_model() {
  values_ = copy_of(model_);
  for (const auto& [name, tensor] : model_) {
    tags_[name] = constraint_of(tensor);
  }
}

// A user's own function may fail after it has written, as when an upload follows.
bool Saver::has_stored(const Snapshot& snapshot) const {
  try {
    return checkpoint_.load().at("position").equal(snapshot.at("position"));
  } catch (const std::exception&) {
    return false;
  }
}

void Saver::save(const Snapshot& snapshot) {
  try {
    checkpoint_.save(snapshot);
  } catch (...) {
    if (has_stored(snapshot)) {
      keep_model();
    }
    throw;
  }
  keep_model();
}

void Saver::go_back() const {
  restore(model_, values_);
  at::autocast::clear_cache();
  for (const auto& [name, tensor] : model_) {
    set_constraint(tensor, tags_.at(name));
  }
}

} // namespace liestack::detail
