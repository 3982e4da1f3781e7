#include "methods.h"

#include <liestack/optim/adam.h>
#include <liestack/optim/muon.h>
#include <liestack/optim/sgd.h>
#include <liestack/stiefel/geometry.h>
#include <liestack/stiefel/tag.h>

namespace bench {
namespace {

// In the rivals, W = Xᵀ, and the step leads from W along the direction −lr·(G − W·Gᵀ·W).
at::Tensor euclidean_step(const at::Tensor& w, const at::Tensor& g, double lr) {
  return w.add(g, -lr).addmm_(w.mm(g.t()), w, 1, lr);
}

void qr_step(const at::Tensor& w, const at::Tensor& g, double lr) {
  const auto [q, r] = at::linalg_qr(euclidean_step(w, g, lr).t());
  w.copy_(q.t()).mul_(r.diagonal().sign().unsqueeze(1));
}

void newton_schulz_step(const at::Tensor& w, const at::Tensor& g, double lr) {
  const at::Tensor z = euclidean_step(w, g, lr);
  const at::Tensor correction = z.mm(z.t()).mul_(-0.5);
  correction.diagonal().add_(1.5);
  w.addmm_(correction, z, 0);
}

// The generator is U·Vᵀ with U = [G X] and V = [X −G], so only a 2n×2n system is solved.
void cayley_step(const at::Tensor& w, const at::Tensor& g, double lr) {
  const int64_t n = w.size(0);
  const at::Tensor b = w.mm(g.t()).mul_(lr / 2);
  const at::Tensor identity = at::eye(n);
  if (n == w.size(1)) {
    const at::Tensor half = b.t() - b;
    w.copy_(at::linalg_solve(identity + half, identity - half).mm(w));
    return;
  }
  const at::Tensor vu =
      at::cat({at::cat({b, identity}, 1), at::cat({g.mm(g.t()).mul_(-lr * lr / 4), -b.t()}, 1)});
  const at::Tensor solved = at::linalg_solve(at::eye(2 * n) + vu, vu.slice(1, n)).t();
  w.sub_(solved.slice(1, n).mm(w).addmm_(solved.slice(1, 0, n), g, 2, lr));
}

void dense_step(const at::Tensor& w, const at::Tensor& g, double lr) {
  const at::Tensor half = g.t().mm(w);
  w.copy_(w.mm(at::linalg_matrix_exp((half - half.t()).mul_(lr))));
}

Stepper with_optimizer(const at::Tensor& weight,
                       const std::shared_ptr<torch::optim::Optimizer>& optimizer) {
  liestack::make_orthonormal(weight);
  return [=](const at::Tensor& gradient) {
    weight.mutable_grad() = gradient;
    optimizer->step();
  };
}

} // namespace

Stepper make_stepper(const std::string& method, const at::Tensor& weight, double lr,
                     double momentum) {
  const auto retraction =
      method.starts_with("polar-") ? liestack::Retraction::Polar : liestack::Retraction::Geodesic;
  const std::vector<at::Tensor> parameters{weight};
  if (method.ends_with("sgd")) {
    const auto options = torch::optim::SGDOptions(lr).momentum(momentum).dampening(momentum);
    return with_optimizer(weight,
                          std::make_shared<liestack::StiefelSGD>(parameters, options, retraction));
  }
  if (method.ends_with("adam")) {
    return with_optimizer(weight,
                          std::make_shared<liestack::StiefelAdam>(parameters, lr, retraction));
  }
  if (method.ends_with("muon")) {
    return with_optimizer(weight,
                          std::make_shared<liestack::StiefelMuon>(parameters, lr, retraction));
  }
  const auto step = std::map<std::string, decltype(&qr_step)>{
      {"qr", qr_step},
      {"cayley", cayley_step},
      {"newton_schulz", newton_schulz_step},
      {"dense",
       dense_step}}.at(method);
  return [=, buffer = at::Tensor()](const at::Tensor& gradient) mutable {
    if (momentum == 0) {
      step(weight, gradient, lr);
      return;
    }
    // Without its part along sym(W·Gᵀ)·W, which would turn into a false step as W moves.
    const at::Tensor along = gradient.mm(weight.t());
    const at::Tensor tangent = at::addmm(gradient, along + along.t(), weight, 1, -0.5);
    buffer = buffer.defined() ? buffer.lerp_(tangent, 1 - momentum) : tangent;
    step(weight, buffer, lr);
  };
}

at::Tensor random_weight(int64_t m, int64_t n) {
  return liestack::nearest_orthonormal(at::randn({n, m}));
}

std::function<void()> unit_product(int64_t m, int64_t n) {
  return [tall = at::randn({m, n}), square = at::randn({n, n}),
          product = at::empty({m, n})]() mutable { at::mm_out(product, tall, square); };
}

} // namespace bench
