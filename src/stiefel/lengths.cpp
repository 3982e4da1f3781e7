#include "stiefel/lengths.h"

#include <cmath>

namespace liestack::detail {
namespace {

class MotionWithLengths : public Motion {
 public:
  MotionWithLengths(Backend& backend, const Move& move, const LengthChange& change,
                    Retraction retraction)
      : backend_(backend), w_(move.x) {
    const at::Tensor& d = move.direction;
    const auto sums = backend.column_products({{w_, w_}, {w_, d}, {d, d}});
    const at::Tensor lengths = sums[0].sqrt();
    // With the step's own square in the metric, a short vector turns by half a radian at most.
    const at::Tensor& metric = sums[2];
    backend.assign(metric, {{move.scale * move.scale, metric}, {1, sums[0]}});

    // A length may pass through 0, which turns its vector round, but must not end there.
    new_lengths_ = sums[1].div_(lengths);
    backend.assign(new_lengths_,
                   {{change.pace * move.scale, new_lengths_}, {change.keep, lengths}});
    new_lengths_.masked_fill_(new_lengths_.abs().lt(change.shortest), change.shortest);

    const at::Tensor turn = backend.empty_like(d);
    backend.scale_columns(turn, d, lengths.div(metric));
    backend.scale_columns(w_, w_, lengths.reciprocal_());
    of_directions_ =
        Motion::begin(backend, {w_, turn, move.scale, Velocity::Projection, metric}, retraction);
  }

  void list_measurements(std::vector<Measurement*>& list) override {
    of_directions_->list_measurements(list);
  }

  void finish() override {
    of_directions_->finish();
    backend_.scale_columns(w_, w_, new_lengths_);
  }

 private:
  Backend& backend_;
  at::Tensor w_, new_lengths_;
  std::unique_ptr<Motion> of_directions_;
};

} // namespace

double shortest_length(at::ScalarType type, int64_t entries) {
  switch (c10::toRealValueType(type)) {
  case at::kHalf: // Smaller entries have fewer digits than those of bfloat16.
    return 0x1p-17 * std::sqrt(entries);
  case at::kDouble:
    return 1e-100;
  default: // Squares and their reciprocals stay far from the ends of float32.
    return 1e-12;
  }
}

WeightProbe probe_weight(Backend& backend, const at::Tensor& w, bool has_lengths) {
  if (!has_lengths) {
    return {backend.probe_drift(w)};
  }
  const at::Tensor squares = backend.column_products({{w, w}})[0];
  const Measurement of_squares = Measurement::norm_of(squares);
  const at::Tensor& inverses = squares.rsqrt_();
  return {backend.probe_scaled_drift(w, inverses), of_squares, Measurement::norm_of(inverses)};
}

// D − W·S, where S = (WᴴD + DᴴW) / (ℓᵢ² + ℓⱼ²) off the diagonal.
at::Tensor add_projection_with_lengths(Backend& backend, const at::Tensor& out, double keep,
                                       const Move& move) {
  const at::Tensor& w = move.x;
  const at::Tensor squares = backend.column_products({{w, w}})[0];
  const at::Tensor half = backend.product({{move.scale, move.direction.mH(), w}});
  at::Tensor s = backend.sum({{1, half}, {1, backend.adjoint(half)}});
  backend.divide_by_pair_sums(s, squares);
  s.diagonal(0, 1, 2).zero_();
  add_less_product(backend, out, keep, move, {1, s});
  backend.scale_columns(s, s, squares.sqrt_());
  return s;
}

std::unique_ptr<Motion> begin_with_lengths(Backend& backend, const Move& move,
                                           const LengthChange& change, Retraction retraction) {
  return std::make_unique<MotionWithLengths>(backend, move, change, retraction);
}

} // namespace liestack::detail
