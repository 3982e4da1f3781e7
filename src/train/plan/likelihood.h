#pragma once

#include "liestack/nn/rbm.h"
#include "train/loop/stage.h"

/// The automatic plan of an RBM that is to be a model of its data.
namespace liestack::detail {

/// Whether its rule is tempering, or centred PCD, over Bernoulli hidden units.
bool has_plan_for_likelihood(const RBMImpl& rbm);

/// The rows of a layer, those of them that count, and some of those.
struct LayerData {
  const Rows& rows;
  const Selection& selection;
  const at::Tensor& sample;
};

using StageMaker = std::function<Stage(const Plan&, const Selection&)>;

/// `make_stage` is for pilot runs on some of the rows, after which the RBM is as it was.
Plan plan_for_likelihood(std::string stage, const RBMImpl& rbm, bool is_untrained,
                         const TrainOptions& options, const LayerData& data,
                         const StageMaker& make_stage);

} // namespace liestack::detail
