#pragma once

#include "train/resume/snapshot.h"

/// Snapshots of formats 1 and 2, which hold no plan.
namespace liestack::detail {

inline bool has_plans(const Snapshot& snapshot) {
  return snapshot.contains("plan/0/stage");
}

/// Adds to the `saved` state what its format lacked, from our description, `data` and `model`.
void complete_old_state(RunState& saved, const Snapshot& snapshot, const RunDescription& ours,
                        const std::vector<at::Tensor>& data, const NamedTensors& model);

/// Today's plan, with the schedule that the snapshot shows. If the position in `state` does not fit
/// it, that goes back to the start of its epoch.
Plan plan_of_old_run(const Snapshot& snapshot, RunState& state, TrainOptions options,
                     const std::function<Plan(const TrainOptions&)>& make_plan);

} // namespace liestack::detail
