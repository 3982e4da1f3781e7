#pragma once

#include <c10/util/StringUtil.h>

#include <cmath>
#include <functional>
#include <random>

namespace test {

/// A whole number, never negative, that a program might compute from a size.
struct SizeArithmetic {
  std::string text;
  std::function<int64_t(int64_t)> of;
};

/// `depth` random shares, roundings, divisions and bounds, each of the one before.
inline SizeArithmetic random_arithmetic(std::mt19937& random, int depth) {
  if (depth == 0) {
    return {"t", [](int64_t t) { return t; }};
  }
  const SizeArithmetic inner = random_arithmetic(random, depth - 1);
  const auto draw = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  const int64_t scale = std::array{4, 12, 100, 1000}[draw(4) - 1];
  const int64_t n = 1 + draw(scale);
  const int64_t k = draw(2) == 1 ? n - 1 : draw(n);
  const int64_t bound = draw(scale * scale);
  const double share = static_cast<double>(k) / static_cast<double>(n);
  const double ratio = static_cast<double>(n) / static_cast<double>(k);
  const auto then = [&](const std::string& text, const std::function<double(int64_t)>& step) {
    return SizeArithmetic{
        c10::str(inner.text, "; t = ", text, " with k = ", k, ", n = ", n, ", bound = ", bound),
        [=](int64_t t) { return static_cast<int64_t>(step(inner.of(t))); }};
  };
  switch (draw(13)) {
  case 1:
    return then("t * k / n", [=](int64_t t) { return t * k / n; });
  case 2:
    return then("(t + k) / n", [=](int64_t t) { return (t + k) / n; });
  case 3:
    return then("t rounded up to n", [=](int64_t t) { return (t + n - 1) / n * n; });
  case 4:
    return then("t % n", [=](int64_t t) { return t % n; });
  case 5:
    return then("int(t * (k / n))", [=](int64_t t) { return t * share; });
  case 6:
    return then("ceil(t * (k / n))", [=](int64_t t) { return std::ceil(t * share); });
  case 7:
    return then("round(t * (k / n))", [=](int64_t t) { return std::round(t * share); });
  case 8:
    return then("int(t / (n / k))", [=](int64_t t) { return t / ratio; });
  case 9:
    return then("ceil(t / (k / n))", [=](int64_t t) { return std::ceil(t / share); });
  case 10:
    return then("int(t * float(k / n))", [=](int64_t t) { return t * static_cast<float>(share); });
  case 11:
    return then("int(t * (1 - k / n))", [=](int64_t t) { return t * (1 - share); });
  case 12:
    return then("min(t, bound)", [=](int64_t t) { return std::min(t, bound); });
  default:
    return then("max(t - bound, 1)", [=](int64_t t) { return std::max<int64_t>(t - bound, 1); });
  }
}

} // namespace test
