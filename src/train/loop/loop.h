#pragma once

#include "train/loop/stage.h"
#include "train/resume/snapshot.h"

namespace liestack::detail {

/// Carries out the plan of a stage from the position in `state`, to its end or until the callback
/// stops it. The optimizer goes on from the `resumed` snapshot, unless that is empty.
void run_loop(const Stage& stage, const TrainOptions& options, const Replicas& replicas,
              RunState& state, const Snapshot& resumed = {},
              const std::function<void(const Snapshot&)>& save = nullptr);

} // namespace liestack::detail
