#include "step/step.h"

#include "backend/exact_scope.h"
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

  void list_measurements(std::vector<Measurement*>& list) { geodesic_->list_measurements(list); }

  void finish() {
    std::exchange(geodesic_, nullptr)->finish();
    backend_.put_back(x_, arranged_x_);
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
  sort_into_buckets(weights);
  check();
}

void Step::sort_into_buckets(std::span<Weight> weights) {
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
  struct Findings {
    Measurement drift, gradient_norm;
  };
  std::vector<std::vector<Findings>> findings;
  std::vector<Measurement*> all;
  int64_t queued = 0;
  for (Checked& checked : buckets_) {
    Bucket& bucket = checked.bucket;
    bucket.open(workspace_.batches);
    const Cut cut(bucket, workspace_);
    std::vector<Findings>& found = findings.emplace_back(cut.count);
    for_each_piece(bucket, workspace_, [&](const Piece& piece) {
      Backend& backend = piece.backend;
      const at::Tensor x = piece.of(bucket.x());
      found[piece.number] = {
          probe_drift(backend, backend.arrange(x, x), bucket.first().constraint.has_lengths),
          backend.frobenius_norm(backend.arrange(piece.of(bucket.gradient()), x))};
    });
    for (Findings& each : found) {
      all.insert(all.end(), {&each.drift, &each.gradient_norm});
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
    for (auto& [drift, gradient_norm] : findings[i]) {
      if (!std::isfinite(gradient_norm.value())) {
        refuse_gradient(bucket.weights());
      }
      has_drifted = has_drifted || !(drift.value() <= rounding);
    }
    if (has_drifted) {
      refuse_unless_rounded(bucket.weights());
    }
  }
}

void Step::take() {
  const ExactScope scope;
  Queue queue;
  for (Checked& checked : buckets_) {
    Bucket& bucket = checked.bucket;
    bucket.open(workspace_.batches);
    bucket.open_state(workspace_.batches);
    const bool is_queued = Cut(bucket, workspace_).limits.is_queued;
    for_each_piece(bucket, workspace_, [&](const Piece& piece) {
      const at::Tensor x = piece.of(bucket.x());
      if (checked.has_drifted) { // By rounding from outside, such as a cast or a load.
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
