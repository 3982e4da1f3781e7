#include "step/step.h"

#include "backend/exact_scope.h"
#include "liestack/support/errors.h"
#include "step/headroom.h"
#include "step/refusals.h"
#include "stiefel/drift.h"
#include "stiefel/lengths.h"
#include "stiefel/polar.h"
#include "support/float_types.h"

#include <ATen/OpMathType.h>
#include <ATen/Parallel.h>

namespace liestack::detail {
namespace {

// On a device, pieces of this many entries in all are under way before one wait.
constexpr int64_t kMostQueuedEntries = int64_t{1} << 27;

// At a rate of 0 not a bit may change, since torch.distributed.checkpoint takes such a step to
// make an optimizer's state.
bool moves(const Weight& weight) {
  return weight.rule->lr != 0;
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
  at::parallel_for(0, threads, 1, [&](int64_t begin, int64_t end) {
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
    for (const at::Tensor& batch : piece.bucket.state()) {
      state_norms.push_back(Measurement::norm_of(piece.of(batch)));
    }
  }

  void list_measurements(std::vector<Measurement*>& list) {
    list.insert(list.end(), {&probe.drift, &probe.squared_length, &gradient_norm});
    for (Measurement& norm : state_norms) {
      list.push_back(&norm);
    }
  }

  Sizes sizes() {
    double state = 0;
    for (Measurement& norm : state_norms) {
      state = worse(state, norm.value());
    }
    return {gradient_norm.value(), state, probe.squared_length.value()};
  }

  WeightProbe probe;
  Measurement gradient_norm;
  c10::SmallVector<Measurement, 3> state_norms;
};

/// A piece whose state is updated and whose geodesic is begun.
class PieceUnderWay {
 public:
  explicit PieceUnderWay(const Piece& piece)
      : backend_(piece.backend), x_(piece.of(piece.bucket.x())) {
    const Weight& first = piece.bucket.first();
    std::vector<at::Tensor> state;
    for (const at::Tensor& batch : piece.bucket.state()) {
      state.push_back(piece.of(batch));
    }
    std::vector<at::Tensor> arranged = state;
    for (at::Tensor& each : arranged) {
      each = backend_.arrange(each, x_);
    }
    arranged_x_ = backend_.arrange(x_, x_);
    begin(first, backend_.arrange(piece.of(piece.bucket.gradient()), x_), arranged);
    for (size_t i = 0; i < state.size(); ++i) {
      backend_.put_back(state[i], arranged[i]);
    }
  }

  void list_measurements(std::vector<Measurement*>& list) {
    if (geodesic_) {
      geodesic_->list_measurements(list);
    }
  }

  void finish() {
    if (geodesic_) {
      std::exchange(geodesic_, nullptr)->finish();
      backend_.put_back(x_, arranged_x_);
    }
  }

 private:
  void begin(const Weight& like, at::Tensor gradient, std::span<const at::Tensor> state) {
    const Rule& rule = *like.rule;
    const bool has_lengths = like.constraint.has_lengths;
    const at::ScalarType type = like.value.scalar_type();
    const double decay = has_lengths && !rule.decoupled ? rule.weight_decay : 0;
    if (decay != 0 || rule.maximize) {
      gradient = backend_.sum({{rule.maximize ? -1. : 1., gradient}, {decay, arranged_x_}});
    }
    Move move = rule.move(backend_, {arranged_x_, gradient, state, like.age, type, has_lengths});
    if (!moves(like)) {
      return;
    }
    const Pace pace = has_lengths ? rule.pace_with_lengths() : Pace();
    move.scale *= pace.of_directions;
    const LengthChange change{shortest_length(type, x_.size(1)),
                              rule.decoupled ? 1 - (rule.lr * rule.weight_decay) : 1,
                              pace.of_lengths / pace.of_directions};
    geodesic_ =
        has_lengths ? begin_with_lengths(backend_, move, change) : Geodesic::begin(backend_, move);
  }

  Backend& backend_;
  at::Tensor x_, arranged_x_;
  std::unique_ptr<Geodesic> geodesic_;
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
    // From the end, where the bucket that is not yet full is.
    auto to = buckets_.rbegin();
    while (to != buckets_.rend() && !to->bucket.try_add(weight)) {
      ++to;
    }
    if (to == buckets_.rend()) {
      const at::Tensor& value = weight.value;
      const MatrixForm form(value, weight.constraint);
      const Backend& for_many = workspace_.backends.front().choose(
          value.options().dtype(at::toOpMathType(value.scalar_type())), INT64_MAX, form.rows,
          form.columns);
      buckets_.push_back({Bucket(weight, for_many.limits())});
    }
  }
}

void Step::check() {
  const ExactScope scope;
  std::vector<std::vector<Findings>> findings;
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
    queued += cut.limits.is_queued ? bucket.entries() : 0;
    if (cut.limits.is_queued && queued > kMostQueuedEntries) {
      bucket.put_aside();
    }
  }
  Measurement::read(all);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    auto& [bucket, has_drifted] = buckets_[i];
    const double rounding = rounding_drift(at::toOpMathType(bucket.first().value.scalar_type()));
    bool is_ordinary = true;
    for (Findings& found : findings[i]) {
      if (!std::isfinite(found.gradient_norm.value())) {
        refuse_gradient(bucket.weights());
      }
      has_drifted = has_drifted || !(found.probe.drift.value() <= rounding);
      is_ordinary = is_ordinary && has_headroom(bucket.first(), found.sizes());
    }
    if (has_drifted) {
      refuse_unless_rounded(bucket.weights());
    }
    if (!is_ordinary) {
      for (const Weight* weight : bucket.weights()) {
        check_on_a_copy(*weight, has_drifted);
      }
    }
  }
}

void Step::check_on_a_copy(const Weight& weight, bool has_drifted) {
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
  workspace_.batches.release_unused();
  for (Backends& backends : workspace_.backends) {
    backends.release_unused();
  }
}

} // namespace liestack::detail
