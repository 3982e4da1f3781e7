#include "io/export/size_formula.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace liestack::detail {
namespace {

using Monomial = SizeFormula::Product;
using Monomials = std::vector<Monomial>;

double value_of(const Monomial& product, std::span<const int64_t> sizes) {
  double value = 1;
  for (const auto& [index, offset, divisor] : product) {
    const int64_t quotient = (sizes[index] + offset) / divisor;
    value *= sizes[index] < 0 ? NAN : static_cast<double>(quotient);
  }
  return value;
}

// The least-squares weights of `columns` for `target` by Gram–Schmidt; empty if they are dependent.
std::vector<double> least_squares(std::vector<std::vector<double>> columns,
                                  const std::vector<double>& target) {
  const size_t count = columns.size();
  columns.push_back(target);
  const auto dot = [&](size_t i, size_t j) {
    return std::inner_product(columns[i].begin(), columns[i].end(), columns[j].begin(), 0.0);
  };
  std::vector<std::vector<double>> shares(count, std::vector<double>(count + 1));
  std::vector<double> squares(count);
  for (size_t i = 0; i < count; ++i) {
    squares[i] = dot(i, i);
  }
  for (size_t i = 0; i < count; ++i) {
    const double square = dot(i, i);
    if (!(square > 1e-20 * squares[i])) {
      return {};
    }
    for (size_t j = i + 1; j <= count; ++j) {
      shares[i][j] = dot(i, j) / square;
      for (size_t row = 0; row < target.size(); ++row) {
        columns[j][row] -= shares[i][j] * columns[i][row];
      }
    }
  }
  std::vector<double> weights(count);
  for (size_t i = count; i-- > 0;) {
    weights[i] = shares[i][count];
    for (size_t j = i + 1; j < count; ++j) {
      weights[i] -= shares[i][j] * weights[j];
    }
  }
  return weights;
}

// Brings the weights to integers over a small common divisor, if there is one.
bool make_integral(SizeFormula& formula) {
  constexpr int64_t kLargestDivisor = 64;
  for (; formula.divisor <= kLargestDivisor; ++formula.divisor) {
    const auto scale = static_cast<double>(formula.divisor);
    if (std::ranges::all_of(formula.terms, [&](const SizeFormula::Term& term) {
          return std::abs(std::remainder(term.weight * scale, 1)) < 1e-5;
        })) {
      for (SizeFormula::Term& term : formula.terms) {
        term.weight = std::round(term.weight * scale);
      }
      std::erase_if(formula.terms, [](const auto& term) { return term.weight == 0; });
      return true;
    }
  }
  return false;
}

// A fit is off in its last bits, whereas a program's constants have few digits.
double as_written(double weight) {
  constexpr double kDigits = 1e9;
  return std::round(weight * kDigits) / kDigits;
}

// `formula`, which has its sign, power and bounds, as a weighted sum of `products`.
std::optional<SizeFormula> with_terms(SizeFormula formula, const Monomials& products,
                                      const std::vector<SizeSample>& samples) {
  std::vector<std::vector<double>> columns(products.size());
  std::vector<double> target;
  for (const auto& [number, sizes] : samples) {
    if (number != formula.least && number != formula.most) {
      const double sum = std::pow(formula.sign * number, 1 / formula.power);
      const double row_weight = 1 / (1 + std::abs(sum)); // Small sizes count as much as large ones.
      target.push_back(row_weight * sum);
      for (size_t i = 0; i < products.size(); ++i) {
        columns[i].push_back(row_weight * value_of(products[i], sizes));
      }
    }
  }
  const std::vector<double> weights = least_squares(std::move(columns), target);
  for (size_t i = 0; i < weights.size(); ++i) {
    formula.terms.push_back(
        {formula.tolerance == 0 ? as_written(weights[i]) : weights[i], products[i]});
  }
  const bool fits = !weights.empty() && (!formula.integral || make_integral(formula)) &&
                    std::ranges::all_of(samples, [&](const SizeSample& sample) {
                      return formula.gives(sample.number, sample.sizes);
                    });
  return fits ? std::optional(formula) : std::nullopt;
}

// Each of `products` times each size at `indices` that keeps its factors in order.
Monomials multiplied(const Monomials& products, const std::vector<size_t>& indices) {
  Monomials longer;
  for (const Monomial& product : products) {
    for (const size_t index : indices) {
      if (product.empty() || product.back().divisor > 1 || product.back().index <= index) {
        longer.emplace_back(product).push_back({index});
      }
    }
  }
  return longer;
}

// The inputs' sizes divided by each size that was seen, rounded down and up.
Monomials quotients_of(const std::vector<size_t>& own, const std::vector<SizeSample>& samples) {
  Monomials quotients;
  for (const size_t index : own) {
    std::set<int64_t> divisors{2, 3, 4, 8};
    for (const SizeSample& sample : samples) {
      divisors.insert(std::max<int64_t>(2, sample.sizes[index]));
    }
    for (const int64_t divisor : divisors) {
      for (int64_t offset = 0; offset < divisor; offset += divisor <= 4 ? 1 : divisor - 1) {
        quotients.push_back({{index, offset, divisor}});
      }
    }
  }
  return quotients;
}

// The sums to try, simplest first.
std::vector<Monomials> candidate_sums(const std::vector<SizeSample>& samples,
                                      const std::vector<size_t>& own,
                                      const std::vector<size_t>& derived) {
  std::vector<size_t> all = own;
  all.insert(all.end(), derived.begin(), derived.end());
  const Monomials linear = multiplied({{}}, all);
  const Monomials own_linear = multiplied({{}}, own);
  const Monomials own_quadratic = multiplied(own_linear, own);
  const Monomials quadratic = multiplied(linear, all);
  const Monomials quotients = quotients_of(own, samples);

  std::vector<Monomials> sums;
  const auto add_each = [&](const Monomials& products, const Monomials& beside) {
    for (const Monomial& product : products) {
      sums.emplace_back(beside).push_back(product);
    }
  };
  for (const Monomials& beside : {Monomials(), Monomials{{}}}) {
    for (const Monomials& products :
         {linear, own_quadratic, quadratic, multiplied(quadratic, all)}) {
      add_each(products, beside);
    }
  }
  Monomials simple = linear;
  simple.insert(simple.end(), own_quadratic.begin(), own_quadratic.end());
  for (auto first = simple.begin(); first != simple.end(); ++first) {
    add_each({first + 1, simple.end()}, {{}, *first});
  }
  add_each(quotients, {{}});
  add_each(multiplied(quotients, own), {});
  for (auto first = own_linear.begin(); first != own_linear.end(); ++first) {
    add_each(quotients, {{}, *first});
    for (auto second = first + 1; second != own_linear.end(); ++second) {
      add_each({second + 1, own_linear.end()}, {{}, *first, *second});
    }
  }
  return sums;
}

} // namespace

double SizeFormula::operator()(std::span<const int64_t> sizes) const {
  double sum = 0;
  for (const auto& [weight, product] : terms) {
    sum += weight * value_of(product, sizes);
  }
  double value = sum / static_cast<double>(divisor);
  if (power != 1) { // As programs write it, for std::pow may differ in the last bit.
    const double root = power == -1 ? sum : std::sqrt(sum);
    value = power < 0 ? sign / root : sign * root;
  }
  return std::clamp(value, least.value_or(-HUGE_VAL), most.value_or(HUGE_VAL));
}

bool SizeFormula::gives(double number, std::span<const int64_t> sizes) const {
  const double value = (*this)(sizes);
  return value == number ||
         (std::isfinite(number) && std::abs(value - number) <= tolerance * std::abs(number));
}

std::optional<SizeFormula> fit_size_formula(const std::vector<SizeSample>& samples,
                                            const SizeFormula& blank,
                                            const std::vector<size_t>& own,
                                            const std::vector<size_t>& derived) {
  const auto [lowest, highest] = std::ranges::minmax(samples, {}, &SizeSample::number);
  SizeFormula plain = blank;
  std::vector<SizeFormula> forms{plain, plain, plain};
  forms[1].most = highest.number;
  forms[2].least = lowest.number;
  if (!blank.integral) {
    plain.sign = highest.number > 0 ? 1 : -1;
    for (const double power : {-1.0, 0.5, -0.5}) {
      forms.insert(forms.end() - 2, plain)->power = power;
    }
  }
  for (const Monomials& sum : candidate_sums(samples, own, derived)) {
    if (!blank.integral && sum.size() > 2) {
      continue; // With that much freedom, a smooth curve would pass for a polynomial.
    }
    for (const SizeFormula& form : forms) {
      if (auto formula = with_terms(form, sum, samples)) {
        return formula;
      }
    }
  }
  return std::nullopt;
}

} // namespace liestack::detail
