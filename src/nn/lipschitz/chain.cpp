#include "nn/lipschitz/chain.h"

#include "backend/exact_scope.h"
#include "nn/lipschitz/certifier.h"
#include "nn/lipschitz/radius.h"
#include "support/fail.h"
#include "support/float_types.h"
#include "support/interrupt.h"

#include <c10/core/InferenceMode.h>
#include <torch/types.h>

namespace liestack::detail {
namespace {

void check_is_batch(const at::Tensor& inputs) {
  TORCH_CHECK(inputs.defined() && inputs.layout() == at::kStrided && !inputs.is_complex() &&
                  inputs.dim() >= 2 && inputs.numel() > 0,
              "the inputs must be a dense batch of one or more real rows, as the network takes it");
}

// An empty tensor of the coarsest type in the network, on its device.
at::Tensor coarsest_of(const std::vector<at::Tensor>& parameters, const at::Tensor& inputs) {
  at::Tensor coarsest;
  for (const at::Tensor& each : parameters) {
    TORCH_CHECK(!each.is_complex(), "a network with complex weights cannot be certified");
    if (each.is_floating_point() &&
        (!coarsest.defined() || epsilon(each.scalar_type()) > epsilon(coarsest.scalar_type()))) {
      coarsest = each;
    }
  }
  return (coarsest.defined()           ? coarsest
          : inputs.is_floating_point() ? inputs
                                       : inputs.to(at::kFloat))
      .new_empty({0});
}

// A reshaping of the batch's axis cannot keep both one row and two.
void take_through(const Link& link, Enclosure& x) {
  const at::Tensor input = x.values;
  try {
    link.enclose(x, 1);
  } catch (const c10::Error& error) {
    refuse_module(link.name, c10::str("cannot take rows of shape ", input.sizes().slice(1), ": ",
                                      first_line(error)));
  }
  if (x.values.dim() < 2 || x.values.size(0) != input.size(0)) {
    refuse_module(link.name, "does not keep the rows of a batch apart");
  }
}

/// The links of a chain with their bounds, for rows of one shape.
struct MeasuredChain {
  MeasuredChain(const Links& chain, const at::Tensor& like, const at::Tensor& inputs)
      : row(at::zeros_like(inputs.slice(0, 0, 1), like.options().dtype(at::kDouble))),
        widest(row.numel()) {
    for (const Link& link : chain) {
      if (!link.flaw.empty()) {
        refuse_module(link.name, link.flaw);
      }
    }
    Enclosure x(row, {}, Arithmetic(like.scalar_type()));
    Enclosure pair(at::cat({row, row}), {}, Arithmetic(like.scalar_type()));
    for (const Link& link : chain) {
      const at::Tensor input = x.values;
      take_through(link, x);
      take_through(link, pair);
      const double stretch = link.stretch(input);
      steps.emplace_back([&link, stretch](Enclosure& each) { link.enclose(each, stretch); });
      bound *= stretch;
      widest = std::max(widest, x.values.numel());
    }
    row = x.values;
  }

  std::vector<std::function<void(Enclosure&)>> steps;
  double bound = 1;

  /// Like the output for one row.
  at::Tensor row;
  int64_t widest;
};

// A last linear layer is the head, whose rows give tighter radii than its norm.
std::optional<Link> take_head(Links& chain) {
  auto last = chain.rbegin();
  while (last != chain.rend() && last->is_identity) {
    ++last;
  }
  if (last == chain.rend() || !last->weight.defined()) {
    return std::nullopt;
  }
  Link head = *last;
  chain.erase(std::prev(last.base()));
  return head;
}

at::Tensor rows_of_head(const std::optional<Link>& head, const at::Tensor& features) {
  TORCH_CHECK(features.dim() == 2 && (!head || head->weight.size(1) == features.size(1)),
              "a classifier must end in one vector for each row, which any last linear layer "
              "takes, got shape ",
              features.sizes().slice(1), " for a row");
  at::Tensor rows = head ? head->weight.to(at::kDouble)
                         : at::eye(features.size(1), features.options().dtype(at::kDouble));
  TORCH_CHECK(rows.size(0) > 1,
              "a classifier needs a logit for each class, but this network gives only one");
  return rows;
}

} // namespace

void refuse_module(const std::string& name, const std::string& reason) {
  fail<NotCertifiableError>("no bound can be proven: the module ", name, " ", reason);
}

void check_softplus(const std::string& name, double threshold) {
  if (!(threshold >= 20)) {
    refuse_module(name, c10::str("jumps at its threshold of ", threshold));
  }
  if (threshold > 80) {
    refuse_module(name, c10::str("overflows below its threshold of ", threshold));
  }
}

double bound_of_chain(const Links& chain, const std::vector<at::Tensor>& parameters,
                      const at::Tensor& example) {
  check_is_batch(example);
  const FullPrecision scope;
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const double bound = MeasuredChain(chain, coarsest_of(parameters, example), example).bound;
  TORCH_CHECK(!std::isnan(bound), "the network's weights hold NaN or Inf");
  return bound * (1 + own_error(std::ssize(chain)));
}

at::Tensor radii_of_chain(Links chain, const std::vector<at::Tensor>& parameters,
                          const at::Tensor& inputs) {
  check_is_batch(inputs);
  const FullPrecision scope;
  const c10::InferenceMode ordinary_tensors(false);
  const c10::NoGradGuard no_grad;
  const at::Tensor like = coarsest_of(parameters, inputs);
  const std::optional<Link> head = take_head(chain);
  const MeasuredChain body(chain, like, inputs);
  const at::Tensor rows = rows_of_head(head, body.row);
  const at::Tensor bias =
      head && head->bias.defined() ? head->bias.to(at::kDouble) : rows.new_zeros({rows.size(0)});
  const Certifier certifier{
      Arithmetic(like.scalar_type()), {}, body.steps, {rows, at::ones_like(bias), bias}};
  constexpr int64_t kEntriesAtOnce = int64_t{1} << 21;
  std::vector<at::Tensor> radii;
  for (const at::Tensor& piece :
       inputs.split(1 + (kEntriesAtOnce / std::max(body.widest, rows.size(0))))) {
    allow_interrupt();
    radii.push_back(certifier.radii(piece.to(rows.options())));
  }
  return at::cat(radii);
}

at::Tensor loss_of_chain(Links chain, const at::Tensor& inputs, const at::Tensor& labels,
                         double radius, double softness) {
  check_is_batch(inputs);
  const std::optional<Link> head = take_head(chain);
  at::Tensor x = inputs;
  at::Tensor stretch = inputs.new_ones({}, at::kDouble);
  for (const Link& link : chain) {
    if (!link.stretch) {
      refuse_module(link.name, link.flaw);
    }
    const at::Tensor row = at::empty_like(x.detach().slice(0, 0, 1), at::kDouble);
    x = link.forward(x);
    stretch =
        link.stretch_to_train ? stretch * link.stretch_to_train(row) : stretch * link.stretch(row);
  }
  const at::Tensor rows = rows_of_head(head, x);
  return mean_radius_loss(rows, stretch, head ? head->forward(x) : x, labels, radius, softness);
}

} // namespace liestack::detail
