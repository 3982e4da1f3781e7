#include "io/export/forms.h"

#include "io/export/aliasing.h"
#include "io/export/points.h"

namespace liestack::detail {
namespace {

// C++ issues `contiguous` only where it is needed, and that is no branch.
Graph without_contiguous(const Graph& trace) {
  Graph graph = trace->copy();
  for (torch::jit::Node* node : std::vector(graph->nodes().begin(), graph->nodes().end())) {
    if (node->kind() == c10::aten::contiguous) {
      node->output()->replaceAllUsesWith(node->input(0));
      node->destroy();
    }
  }
  return graph;
}

// The user has not asked for these runs, so torch's warnings about their types are not for them.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

class FormSearch {
 public:
  FormSearch(Subject& subject, const Region& region) : subject_(subject) {
    Point near = region.point_of(&Axis::example);
    for (size_t i = 0; i < near.size(); ++i) { // A size of 1 hides the strides.
      if (near[i] < 2 && region.axes[i].allows(near[i] + region.axes[i].step)) {
        near[i] += region.axes[i].step;
      }
    }
    near_ = region.is_within_sums(near) ? region.shape_at(near) : region.example_shape;
    far_ = region.shape_at(corners_of(region).back());
  }

  // Where the module throws, there is no result for the file to differ from.
  bool minds(const Form& form) {
    const Probe& near = subject_.probe(near_, Values::Given, form);
    if (differs(near, subject_.probe(near_))) {
      return true;
    }
    // The file makes its inputs contiguous, so its tensors have other strides than the module's.
    if (form.strides != Strides::Contiguous && near.graph && values_follow_strides(*near.graph)) {
      return true;
    }
    return subject_.rehearse(far_).graph &&
           differs(subject_.rehearse(far_, form), subject_.rehearse(far_));
  }

  // Only by a real run, since hollow tensors have no offset.
  bool minds_offset_of(size_t input) {
    return differs(subject_.probe(near_, Values::Given, {std::nullopt, Strides::Shifted, input}),
                   subject_.probe(near_));
  }

  // The rehearsal comes first, since it stops before the module converts a tensor of its own. It
  // also gets past weights of another type, to which the file may be converted later.
  bool takes(at::ScalarType float_type) {
    const Form form{float_type};
    const Probe& rehearsed = subject_.rehearse(near_, form);
    return rehearsed.graph && !differs(rehearsed, subject_.rehearse(near_)) && !minds(form);
  }

 private:
  static bool differs(const Probe& other, const Probe& usual) {
    if (!other.graph) {
      return other.outcome == Probe::Outcome::LeftTheScript;
    }
    return !usual.graph ||
           !Pattern(without_contiguous(usual.graph)).predicts(without_contiguous(other.graph));
  }

  Subject& subject_;
  Shape near_, far_;
};

} // namespace

AcceptedForms find_forms(Subject& subject, const Region& region) {
  const std::vector<at::Tensor>& inputs = subject.inputs().tensors();
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard silenced(&silence);
  FormSearch search(subject, region);
  AcceptedForms forms;

  std::set<at::ScalarType> own_types;
  for (const at::Tensor& input : inputs) {
    if (input.is_floating_point()) {
      own_types.insert(input.scalar_type());
    }
  }
  for (const at::ScalarType type : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16}) {
    if (own_types.size() == 1 && !own_types.contains(type) && search.takes(type)) {
      forms.other_float_types.push_back(type);
    }
  }

  const auto minds_strides_of = [&](std::optional<size_t> input) {
    const int64_t rank = input ? inputs[*input].dim() : INT64_MAX;
    return std::ranges::any_of(kOtherStrides, [&](Strides strides) {
      const int64_t least_rank = strides == Strides::ChannelsLast ? 3
                                 : strides == Strides::Reversed   ? 2
                                                                  : 1;
      return rank >= least_rank && search.minds({std::nullopt, strides, input});
    });
  };
  for (size_t input = 0; input < inputs.size(); ++input) {
    forms.must_be_contiguous.push_back(minds_strides_of(input));
    forms.must_have_no_offset.push_back(search.minds_offset_of(input));
  }
  if (inputs.size() > 1 && std::ranges::count(forms.must_be_contiguous, true) == 0 &&
      minds_strides_of(std::nullopt)) {
    forms.must_be_contiguous.flip();
  }
  return forms;
}

} // namespace liestack::detail
