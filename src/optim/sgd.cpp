#include "optim/rules.h"

namespace liestack::detail {

Move SGDRule::move(Algebra& algebra, const Bucket& bucket, const Options& options, States& states) {
  const at::Tensor& x = bucket.x();
  const double momentum = options.momentum();
  if (momentum == 0) {
    return {x, bucket.gradient(), -options.lr(), Velocity::Gradient};
  }

  std::vector<at::Tensor> buffers;
  for (const at::Tensor& parameter : bucket.parameters()) {
    at::Tensor& buffer = state_of<State>(states, parameter).momentum_buffer();
    bucket.fit_state(buffer, parameter);
    buffers.push_back(buffer);
  }
  const at::Tensor buffer = bucket.gather(algebra, buffers);
  // As in torch, the first gradient is not dampened.
  const double share = bucket.age() == 0 ? 1 : 1 - options.dampening();

  at::Tensor direction = buffer;
  if (options.nesterov()) {
    direction = algebra.scratch_like(buffer);
    add_velocity(algebra, direction, 0, {x, bucket.gradient(), 1, Velocity::Gradient});
    algebra.assign(buffer, {{momentum, buffer}, {share, direction}});
    algebra.assign(direction, {{1, direction}, {momentum, buffer}});
  } else {
    add_velocity(algebra, buffer, momentum, {x, bucket.gradient(), share, Velocity::Gradient});
  }
  bucket.scatter(buffer, buffers);
  return {x, direction, -options.lr(), Velocity::Projection};
}

} // namespace liestack::detail
