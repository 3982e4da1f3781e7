#include "io/export/pattern.h"

#include <cmath>

namespace liestack::detail {
namespace {

// How far a formula may be from a real number that is used in float32 or less, and in float64.
constexpr double kSingleTolerance = 1e-6;
constexpr double kDoubleTolerance = 1e-12;

// Writes formulas into a graph, at its insertion point.
class FormulaWriter {
 public:
  using Value = torch::jit::Value;

  FormulaWriter(torch::jit::Graph& graph, const std::vector<Extent>& extents)
      : graph_(graph), extents_(extents) {}

  Value* write(const SizeFormula& formula) {
    const auto number = [&](double value) {
      return graph_.insertConstant(formula.integral ? c10::IValue(static_cast<int64_t>(value))
                                                    : c10::IValue(value));
    };
    Value* sum = nullptr;
    for (const auto& [weight, product] : formula.terms) {
      Value* term = weight == 1 && formula.integral && !product.empty() ? nullptr : number(weight);
      for (const SizeFormula::Factor& factor : product) {
        term = combine(c10::aten::mul, term, write(factor));
      }
      sum = combine(c10::aten::add, sum, term);
    }
    if (formula.divisor != 1) {
      sum = graph_.insert(c10::aten::floordiv, {sum, formula.divisor});
    }
    if (formula.power != 1 && formula.tolerance == 0) {
      Value* root = formula.power == -1 ? sum : graph_.insert(c10::aten::sqrt, {sum});
      sum =
          combine(formula.power < 0 ? c10::aten::div : c10::aten::mul, number(formula.sign), root);
    } else if (formula.power != 1) {
      sum = combine(c10::aten::mul, graph_.insert(c10::aten::pow, {sum, formula.power}),
                    number(formula.sign));
    }
    sum = formula.least ? combine(c10::prim::max, sum, number(*formula.least)) : sum;
    return formula.most ? combine(c10::prim::min, sum, number(*formula.most)) : sum;
  }

 private:
  Value* combine(c10::Symbol operation, Value* first, Value* second) {
    return first == nullptr ? second : graph_.insert(operation, {first, second});
  }

  Value* write(const SizeFormula::Factor& factor) {
    Value*& size = sizes_[factor.index];
    if (size == nullptr) {
      // Where the tensor is made, since an operation in place may reshape it later.
      const auto [tensor, dimension] = extents_[factor.index];
      const bool is_first = tensor->node() == graph_.param_node();
      const torch::jit::WithInsertPoint there(is_first ? *graph_.nodes().begin()
                                                       : tensor->node()->next());
      size = graph_.insert(c10::aten::size, {tensor, dimension});
    }
    Value* shifted =
        factor.offset == 0 ? size : graph_.insert(c10::aten::add, {size, factor.offset});
    return factor.divisor == 1 ? shifted
                               : graph_.insert(c10::aten::floordiv, {shifted, factor.divisor});
  }

  torch::jit::Graph& graph_;
  const std::vector<Extent>& extents_;
  std::map<size_t, Value*> sizes_;
};

std::string_view name_out_of_place(const torch::jit::Node* node) {
  std::string_view name = node->kind().toUnqualString();
  name.remove_suffix(name.ends_with('_') ? 1 : 0);
  return name;
}

std::optional<at::ScalarType> type_of_result(const torch::jit::Node* node) {
  const auto type =
      node->outputs().empty() ? nullptr : node->outputs()[0]->type()->cast<c10::TensorType>();
  return type ? type->scalarType() : std::nullopt;
}

// Whether the last bit of an operand can change the result by a whole step. A ranking does not
// count, since a number moves all entries alike.
bool has_steps(const torch::jit::Node* node) {
  static const std::set<std::string_view> stepped{
      "ceil", "eq",        "fix",        "floor",     "floor_divide", "fmod",      "frac",
      "ge",   "gt",        "hardshrink", "heaviside", "histc",        "le",        "lt",
      "ne",   "remainder", "round",      "sgn",       "sign",         "threshold", "trunc"};
  const std::string_view name = name_out_of_place(node);
  const auto is_rounding_mode = [](const torch::jit::Value* operand) {
    return operand->type() == c10::StringType::get();
  };
  const std::optional<at::ScalarType> type = type_of_result(node);
  return stepped.contains(name) ||
         (name == "div" && std::ranges::any_of(node->inputs(), is_rounding_mode)) ||
         (type && at::isIntegralType(*type, /*includeBool=*/true) && name != "argmax" &&
          name != "argmin" && name != "argsort");
}

// Whether `first`, or an operation on what comes of it, has steps.
bool leads_to_steps(const torch::jit::Node* first) {
  std::set<const torch::jit::Node*> reached;
  const auto is_reached = [&](const torch::jit::Value* operand) {
    return reached.contains(operand->node());
  };
  for (const auto* node = first; node->kind() != c10::prim::Return; node = node->next()) {
    if (node != first && std::ranges::none_of(node->inputs(), is_reached)) {
      continue;
    }
    if (has_steps(node)) {
      return true;
    }
    reached.insert(node);
    // A write also reaches the tensors that its target may be a view of, and their other views.
    if (std::string_view(node->kind().toUnqualString()).ends_with('_')) {
      for (const auto* base = node; !base->inputs().empty(); base = base->input(0)->node()) {
        const c10::FunctionSchema* schema = base->maybeSchema();
        if (schema != nullptr && schema->arguments()[0].alias_info() == nullptr) {
          break;
        }
        reached.insert(base->input(0)->node());
        for (const torch::jit::Use& use : base->input(0)->uses()) {
          reached.insert(use.user);
        }
      }
    }
  }
  return false;
}

// Elsewhere the last bit of a real number may decide a size or a comparison.
bool tolerates_rounding(const torch::jit::Node* node) {
  static const std::set<std::string_view> smooth{"add",
                                                 "addmm",
                                                 "baddbmm",
                                                 "clamp",
                                                 "clamp_max",
                                                 "clamp_min",
                                                 "div",
                                                 "fill",
                                                 "full",
                                                 "full_like",
                                                 "lerp",
                                                 "mul",
                                                 "new_full",
                                                 "pow",
                                                 "rsub",
                                                 "sub",
                                                 "scaled_dot_product_attention"};
  return smooth.contains(name_out_of_place(node)) && type_of_result(node) && !leads_to_steps(node);
}

} // namespace

Pattern::Pattern(const Graph& first) : base_(first), layout_(first) {
  TORCH_CHECK(add(first), "the module's trace holds nested blocks, which cannot be exported");
}

bool Pattern::site_gives(size_t site, const Reading& reading) const {
  const auto [number, or_more] = reading.numbers[site];
  if (const auto found = formulas_.find(site); found != formulas_.end()) {
    return or_more ? found->second(reading.sizes) >= number
                   : found->second.gives(number, reading.sizes);
  }
  const double fixed = number_in(layout_.sites[site].node->input(layout_.sites[site].operand));
  return or_more ? fixed >= number : fixed == number || (std::isnan(fixed) && std::isnan(number));
}

bool Pattern::predicts(const Graph& trace) const {
  const std::optional<Reading> reading = trace ? align(base_, trace) : std::nullopt;
  for (size_t site = 0; reading && site < layout_.sites.size(); ++site) {
    if (!site_gives(site, *reading)) {
      return false;
    }
  }
  return reading.has_value();
}

bool Pattern::refit(size_t site) {
  const auto& [node, operand, earlier_extents] = layout_.sites[site];
  SizeFormula blank;
  blank.integral = node->input(operand)->type() == c10::IntType::get();
  if (!blank.integral && tolerates_rounding(node)) {
    const std::optional<at::ScalarType> type = type_of_result(node);
    blank.tolerance =
        type == at::kDouble || type == at::kComplexDouble ? kDoubleTolerance : kSingleTolerance;
  }
  const auto fits_with = [&](const SizeFormula& formula) {
    formulas_.insert_or_assign(site, formula);
    return std::ranges::all_of(readings_,
                               [&](const Reading& each) { return site_gives(site, each); });
  };
  // Layers repeat themselves, so an earlier site has often done the search.
  for (auto earlier = formulas_.begin(); earlier != formulas_.end() && earlier->first < site;
       ++earlier) {
    if (earlier->second.integral == blank.integral &&
        earlier->second.tolerance == blank.tolerance && fits_with(earlier->second)) {
      return true;
    }
  }

  std::vector<SizeSample> samples;
  for (const Reading& reading : readings_) {
    if (!reading.numbers[site].or_more) {
      samples.push_back({reading.numbers[site].value, reading.sizes});
    }
  }
  std::vector<size_t> own;
  std::vector<size_t> derived;
  std::set<std::vector<int64_t>> distinct;
  for (size_t index = 0; index < earlier_extents; ++index) {
    std::vector<int64_t> sizes;
    sizes.reserve(readings_.size());
    for (const Reading& reading : readings_) {
      sizes.push_back(reading.sizes[index]);
    }
    const auto [least, most] = std::ranges::minmax(sizes);
    if (least >= 0 && least < most && distinct.insert(sizes).second) {
      (is_argument(layout_.extents[index].tensor) ? own : derived).push_back(index);
    }
  }
  constexpr int64_t kMostDerived = 12; // The latest are the likeliest.
  derived.erase(derived.begin(),
                derived.end() - std::min<int64_t>(kMostDerived, std::ssize(derived)));
  const std::optional<SizeFormula> formula = fit_size_formula(samples, blank, own, derived);
  return formula && fits_with(*formula);
}

bool Pattern::add(const Graph& trace) {
  std::optional<Reading> reading = align(base_, trace);
  if (!reading) {
    return false;
  }
  traces_.push_back(trace);
  readings_.push_back(std::move(*reading));
  const std::map<size_t, SizeFormula> earlier = formulas_;
  for (size_t site = 0; site < layout_.sites.size(); ++site) {
    if (!site_gives(site, readings_.back()) && !refit(site)) {
      traces_.pop_back();
      readings_.pop_back();
      formulas_ = earlier;
      return false;
    }
  }
  return true;
}

bool Pattern::admit(const Graph& trace) {
  if (std::ranges::count(traces_, trace) > 0 || add(trace)) {
    return true;
  }
  if (align(base_, trace) || !align(trace, base_)) {
    return false;
  }
  // The new trace has operations that C++ skipped in the others, so it makes the better base.
  Pattern fuller(trace);
  if (!std::ranges::all_of(traces_, [&](const Graph& each) { return fuller.add(each); })) {
    return false;
  }
  *this = std::move(fuller);
  return true;
}

bool Pattern::suits_float64() const {
  return std::ranges::all_of(formulas_, [&](const auto& entry) {
    SizeFormula strict = entry.second;
    strict.tolerance = kDoubleTolerance;
    return strict.integral || std::ranges::all_of(readings_, [&](const Reading& reading) {
             return strict.gives(reading.numbers[entry.first].value, reading.sizes);
           });
  });
}

std::set<Rounding> Pattern::roundings(const Graph& home, const Graph& away) const {
  const std::optional<Reading> here = align(base_, home);
  const std::optional<Reading> there = away ? align(base_, away) : std::nullopt;
  if (!here || !there) {
    return {};
  }
  std::set<Rounding> found;
  for (const auto& [site, formula] : formulas_) {
    for (const SizeFormula::Term& term : formula.terms) {
      for (const auto& [index, offset, divisor] : term.product) {
        if (divisor > 1 && here->sizes[index] != there->sizes[index]) {
          found.insert({(here->sizes[index] + offset) % divisor, divisor});
        }
      }
    }
  }
  return found;
}

Pattern::Graph Pattern::into_graph() && {
  FormulaWriter writer(*base_, layout_.extents);
  for (const auto& [index, formula] : formulas_) {
    const Site& site = layout_.sites[index];
    const torch::jit::WithInsertPoint there(site.node);
    site.node->replaceInput(site.operand, writer.write(formula));
  }
  return std::move(base_);
}

} // namespace liestack::detail
