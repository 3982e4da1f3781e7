#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <vector>

namespace liestack::detail {

inline double inner_product(const at::Tensor& a, const at::Tensor& b) {
  return a.dot(b).item<double>();
}

/// A step s, and the change y of the gradient over it.
struct CurvaturePair {
  at::Tensor step, change;
};

/// A symmetric positive definite map, which is the inverse Hessian up to a factor, roughly.
using Preconditioner = std::function<at::Tensor(const at::Tensor&)>;

/// The last few pairs of flat vectors, and the direction that L-BFGS makes of them. They are rows
/// of two matrices, so that a direction takes a few operations however many there are.
class CurvaturePairs {
 public:
  CurvaturePairs() = default;

  /// From `state()`.
  explicit CurvaturePairs(const std::vector<at::Tensor>& state);

  [[nodiscard]] std::vector<at::Tensor> state() const;

  /// Brings them to the type and device of `like`. If there are more than `most`, it drops them.
  /// Only while there are none may `like` have another length.
  void fit(const at::Tensor& like, int64_t most);

  /// Takes the place of the oldest if there is no room. A pair that shows no positive curvature is
  /// skipped.
  void add(CurvaturePair pair);

  /// From `remember` until `forget`, `go_back` can bring them back to what they were.
  void remember();
  void go_back();
  void forget() { earlier_ = {}; }

  void clear() { order_.clear(); }
  [[nodiscard]] bool empty() const { return order_.empty(); }
  [[nodiscard]] CurvaturePair newest() const;

  /// −H·gradient, where H starts as a multiple of `precondition`.
  [[nodiscard]] at::Tensor direction(const at::Tensor& gradient,
                                     const Preconditioner& precondition) const;

 private:
  [[nodiscard]] int64_t size() const { return std::ssize(order_); }
  [[nodiscard]] double& product(int64_t step, int64_t change) const;
  [[nodiscard]] std::vector<double> times(const at::Tensor& rows, const at::Tensor& vector) const;
  void make_conjugate(CurvaturePair& pair) const;
  void make_room(const at::Tensor& like);

  at::Tensor steps_, changes_;

  /// sᵢ·yⱼ where j is no older than i, in float64 on the CPU.
  at::Tensor products_;

  /// The rows in use, from the oldest.
  std::vector<int64_t> order_;
  int64_t most_ = 0;

  /// As they were at `remember`. The two matrices are shared, so a row is copied before it is
  /// overwritten.
  struct Earlier {
    at::Tensor steps, changes, products;
    std::vector<int64_t> order;
    std::map<int64_t, CurvaturePair> overwritten;
  } earlier_;
};

} // namespace liestack::detail
