#include "step/step.h"

#include "backend/cpu/parallel.h"
#include "backend/exact_scope.h"
#include "liestack/support/errors.h"
#include "step/refusals.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/polar.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>

namespace liestack::detail {
namespace {

// On a device, pieces of this many entries in all are under way before one wait.
constexpr int64_t kMostQueuedEntries = int64_t{1} << 27;

// At a rate of 0 not a bit may change, since torch.distributed.checkpoint takes such a step to
// make an optimizer's state.
bool moves(const Weight& weight) {
  return weight.rule->lr != 0;
}

// So that the parts of `weight` have views of it to write to.
void complete_state(Weight& weight) {
  const at::Tensor value = weight.value.detach();
  const auto options = value.options().dtype(at::toOpMathType(value.scalar_type()));
  for (at::Tensor& state : weight.state) {
    state = state.defined() ? state.to(options) : value.new_zeros(value.sizes(), options);
  }
  if (options.dtype() != value.dtype()) {
    weight.master = (weight.master.defined() ? weight.master : value).to(options);
  }
}

/// The matrices [begin, end) of an open bucket, and the backend that takes them.
struct Piece {
  [[nodiscard]] at::Tensor of(const at::Tensor& batch) const {
    return end - begin == batch.size(0) ? batch : batch.slice(0, begin, end);
  }

  const Bucket& bucket;
  Backend& backend;
  int64_t number, begin, end;
};

/// How a bucket is cut into pieces.
struct Cut {
  Cut(const Bucket& bucket, Workspace& workspace)
      : limits(workspace.backends.front().choose(bucket.x()).limits()),
        matrices(bucket.x().size(0)) {
    constexpr int64_t kLanes =
        16; // Whole vectors, for the backend that puts a matrix in each lane.
    size = std::max<int64_t>(1, limits.piece / (bucket.entries() / matrices));
    size -= size > kLanes ? size % kLanes : 0;
    count = (matrices + size - 1) / size;
  }

  BatchLimits limits;
  int64_t matrices, size, count;
};

// On the CPU, threads share the pieces if there are enough, and otherwise the work within each.
template <typename Work>
void for_each_piece(const Bucket& bucket, Workspace& workspace, const Work& work) {
  const Cut cut(bucket, workspace);
  const auto run = [&](Backends& backends, int64_t first, int64_t last) {
    Backend& backend = backends.choose(bucket.x());
    for (int64_t i = first; i < last; ++i) {
      work(Piece{bucket, backend, i, i * cut.size, std::min(cut.matrices, (i + 1) * cut.size)});
    }
  };
  const auto threads = std::ssize(workspace.backends);
  if (cut.limits.is_queued || threads == 1 || cut.count < threads) {
    run(workspace.backends.front(), 0, cut.count);
    return;
  }
  parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
    const ExactScope scope;
    run(workspace.backends[begin], cut.count * begin / threads, cut.count * end / threads);
  });
}

/// What is measured of a piece before the step.
struct Findings {
  Findings() = default;

  explicit Findings(const Piece& piece) {
    Backend& backend = piece.backend;
    const at::Tensor x = piece.of(piece.bucket.x());
    probe =
        probe_weight(backend, backend.arrange(x, x), piece.bucket.first().constraint.has_lengths);
    gradient_norm = backend.frobenius_norm(backend.arrange(piece.of(piece.bucket.gradient()), x));
  }

  void list_measurements(std::vector<Measurement*>& list) {
    list.insert(list.end(),
                {&probe.drift, &probe.squared_length, &probe.inverse_length, &gradient_norm});
  }

  WeightProbe probe;
  Measurement gradient_norm;
};

std::vector<Measurement> norms_of_state(const Bucket& bucket) {
  std::vector<Measurement> norms;
  norms.reserve(bucket.state().size());
  for (const at::Tensor& batch : bucket.state()) {
    norms.push_back(Measurement::norm_of(batch));
  }
  return norms;
}

double largest_of(std::vector<Measurement>& norms) {
  double largest = 0;
  for (Measurement& norm : norms) {
    largest = worse(largest, norm.value());
  }
  return largest;
}

/// A piece whose move is begun.
class PieceUnderWay {
 public:
  explicit PieceUnderWay(const Piece& piece)
      : backend_(piece.backend), x_(piece.of(piece.bucket.x())),
        arranged_x_(backend_.arrange(x_, x_)) {
    for (const at::Tensor& batch : piece.bucket.state()) {
      arranged_state_.push_back(backend_.arrange(state_.emplace_back(piece.of(batch)), x_));
    }
    begin(piece.bucket.first(), backend_.arrange(piece.of(piece.bucket.gradient()), x_));
  }

  void list_measurements(std::vector<Measurement*>& list) {
    if (motion_) {
      motion_->list_measurements(list);
    }
  }

  void finish() {
    if (motion_) {
      std::exchange(motion_, nullptr)->finish();
      backend_.put_back(x_, arranged_x_);
    }
    for (size_t i = 0; i < state_.size(); ++i) {
      backend_.put_back(state_[i], arranged_state_[i]);
    }
  }

 private:
  void begin(const Weight& like, at::Tensor gradient) {
    const Rule& rule = *like.rule;
    const bool has_lengths = like.constraint.has_lengths;
    const at::ScalarType type = like.value.scalar_type();
    const double decay = has_lengths && !rule.decoupled ? rule.weight_decay : 0;
    if (decay != 0 || rule.maximize) {
      gradient = backend_.sum({{rule.maximize ? -1. : 1., gradient}, {decay, arranged_x_}});
    }
    Move move =
        rule.move(backend_, {arranged_x_, gradient, arranged_state_, like.age, type, has_lengths});
    if (!moves(like)) {
      return;
    }
    const Pace pace = has_lengths ? rule.pace_with_lengths() : Pace();
    move.scale *= pace.of_directions;
    const LengthChange change{shortest_length(type, x_.size(1)),
                              rule.decoupled ? 1 - (rule.lr * rule.weight_decay) : 1,
                              pace.of_lengths / pace.of_directions};
    motion_ = has_lengths ? begin_with_lengths(backend_, move, change, rule.retraction)
                          : Motion::begin(backend_, move, rule.retraction);
  }

  Backend& backend_;
  at::Tensor x_, arranged_x_;
  std::vector<at::Tensor> state_, arranged_state_;
  std::unique_ptr<Motion> motion_;
};

/// Pieces on devices, which share one wait, and the buckets that are done once they are.
struct Queue {
  void finish() {
    std::vector<Measurement*> norms;
    for (PieceUnderWay& piece : pieces) {
      piece.list_measurements(norms);
    }
    Measurement::read(norms);
    for (PieceUnderWay& piece : std::exchange(pieces, {})) {
      piece.finish();
    }
    for (Bucket* bucket : std::exchange(buckets, {})) {
      bucket->close();
    }
    entries = 0;
  }

  std::vector<PieceUnderWay> pieces;
  std::vector<Bucket*> buckets;
  int64_t entries = 0;
};

} // namespace

Step::Step(std::span<Weight> weights, Workspace& workspace) : workspace_(workspace) {
  workspace_.backends.resize(at::get_num_threads());
  for (Weight& weight : weights) {
    if (weight.constraint.blocks.empty()) {
      add(weight);
      continue;
    }
    complete_state(weight);
    wholes_.push_back(&weight);
    for (Weight& part : split(weight)) {
      add(parts_.emplace_back(std::move(part)));
    }
  }
}

void Step::add(Weight& weight) {
  // From the end, where the bucket that is not yet full is.
  auto to = buckets_.rbegin();
  while (to != buckets_.rend() && !to->bucket.try_add(weight)) {
    ++to;
  }
  if (to != buckets_.rend()) {
    return;
  }
  const at::Tensor& value = weight.value;
  const MatrixForm form(value, weight.constraint);
  const Backend& for_many = workspace_.backends.front().choose(
      value.options().dtype(at::toOpMathType(value.scalar_type())), INT64_MAX, form.rows,
      form.columns);
  buckets_.push_back({Bucket(weight, for_many.limits())});
}

void Step::check() {
  const ExactScope scope;
  std::vector<std::vector<Findings>> findings;
  std::vector<std::vector<Measurement>> state_norms;
  std::vector<Measurement*> all;
  int64_t queued = 0;
  for (Checked& checked : buckets_) {
    Bucket& bucket = checked.bucket;
    bucket.open(workspace_.batches);
    const Cut cut(bucket, workspace_);
    std::vector<Findings>& found = findings.emplace_back(cut.count);
    for_each_piece(bucket, workspace_,
                   [&](const Piece& piece) { found[piece.number] = Findings(piece); });
    for (Findings& each : found) {
      each.list_measurements(all);
    }
    // The last step has left a bound on the state, unless something else has touched that since.
    const size_t number = findings.size() - 1;
    const std::vector<StateBound>& known = workspace_.state_bounds;
    checked.state_bound.fingerprint = bucket.state_fingerprint();
    const bool is_known =
        number < known.size() && known[number].fingerprint == checked.state_bound.fingerprint;
    for (Measurement& norm : state_norms.emplace_back(
             is_known ? std::vector{Measurement(known[number].norm)} : norms_of_state(bucket))) {
      all.push_back(&norm);
    }
    queued += cut.limits.is_queued ? bucket.entries() : 0;
    if (cut.limits.is_queued && queued > kMostQueuedEntries) {
      bucket.put_aside();
    }
  }
  Measurement::read(all);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    const Bucket& bucket = buckets_[i].bucket;
    double drift = 0;
    Sizes sizes{.state = largest_of(state_norms[i])};
    for (Findings& found : findings[i]) {
      drift = worse(drift, found.probe.drift.value());
      sizes.gradient = worse(sizes.gradient, found.gradient_norm.value());
      sizes.squared_length = worse(sizes.squared_length, found.probe.squared_length.value());
      sizes.inverse_length = worse(sizes.inverse_length, found.probe.inverse_length.value());
    }
    if (!std::isfinite(sizes.gradient)) {
      refuse_gradient(bucket.weights());
    }
    if (!(drift <= rounding_drift(at::toOpMathType(bucket.first().value.scalar_type())))) {
      buckets_[i].has_drifted = true;
      refuse_unless_rounded(bucket.weights());
    }
    check_for_overflow(buckets_[i], sizes);
  }
}

void Step::check_for_overflow(Checked& checked, Sizes sizes) {
  Bucket& bucket = checked.bucket;
  std::optional<double> after = state_after_safe_step(bucket.first(), sizes);
  if (!after) { // The bound on the state may only have grown loose.
    bucket.open(workspace_.batches);
    std::vector<Measurement> norms = norms_of_state(bucket);
    sizes.state = largest_of(norms);
    after = state_after_safe_step(bucket.first(), sizes);
  }
  if (!after) {
    for (const Weight* weight : bucket.weights()) {
      check_on_a_copy(*weight, checked.has_drifted);
    }
  }
  checked.state_bound.norm = after.value_or(HUGE_VAL);
}

void Step::check_on_a_copy(const Weight& weight, bool has_drifted) {
  refuse_vanished_vectors(weight);
  Weight copy = stand_in_for(weight);
  Step trial({&copy, 1}, workspace_);
  trial.buckets_.front().has_drifted = has_drifted;
  try {
    trial.take();
  } catch (const DivergenceError&) {
    refuse_step(weight);
  }
  if (!is_sound(copy)) {
    refuse_step(weight);
  }
}

void Step::take() {
  const ExactScope scope;
  workspace_.state_bounds.clear();
  Queue queue;
  for (Checked& checked : buckets_) {
    Bucket& bucket = checked.bucket;
    bucket.open(workspace_.batches);
    const bool is_queued = Cut(bucket, workspace_).limits.is_queued;
    for_each_piece(bucket, workspace_, [&](const Piece& piece) {
      const at::Tensor x = piece.of(bucket.x());
      // By rounding from outside, such as a cast or a load.
      if (checked.has_drifted && moves(bucket.first())) {
        x.copy_(nearest_point(x, bucket.first().constraint.has_lengths));
      }
      if (!is_queued) {
        PieceUnderWay(piece).finish();
        return;
      }
      if (queue.entries + x.numel() > kMostQueuedEntries) {
        queue.finish();
      }
      queue.pieces.emplace_back(piece);
      queue.entries += x.numel();
    });
    if (is_queued) {
      queue.buckets.push_back(&bucket);
    } else {
      bucket.close();
    }
  }
  queue.finish();
  for (Weight* whole : wholes_) {
    ++whole->age;
  }
  for (const Checked& checked : buckets_) {
    workspace_.state_bounds.push_back(checked.state_bound);
  }
  workspace_.batches.release_unused();
  for (Backends& backends : workspace_.backends) {
    backends.release_unused();
  }
}

} // namespace liestack::detail
