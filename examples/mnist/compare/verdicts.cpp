#include "compare/html.h"
#include "compare/report.h"

#include <fmt/format.h>

namespace mnist {
namespace {

constexpr double kGoal = 95;
constexpr Contender kBaseline = kContenders.front();

/// Whether a claim holds for one network, and the figures that show it.
struct Finding {
  bool holds;
  std::string evidence;
};

Finding gain_between(const Results& results, const Contender& contender, double least,
                     double most) {
  const double before = curve_of(results, contender, "before").rbegin()->second.mean;
  const double after = curve_of(results, contender, "after").rbegin()->second.mean;
  return {
      after - before >= least && after - before <= most,
      fmt::format("{:.1f}% without fine-tuning and {:.1f}% with it, a change of {:+.1f} points.",
                  before, after, after - before)};
}

// The fewest iterations at which it reaches the goal; infinite if it never does.
double iterations_to_goal(const Results& results, const Contender& contender) {
  for (const auto& [iterations, accuracy] : curve_of(results, contender, "after")) {
    if (accuracy.mean >= kGoal) {
      return iterations;
    }
  }
  return HUGE_VAL;
}

Finding is_quicker(const Results& results, const Contender& contender) {
  const auto in_words = [&](const Contender& of) {
    const double iterations = iterations_to_goal(results, of);
    return std::isinf(iterations)
               ? "never gets there"
               : fmt::format("needs {} iterations and {:.0f} s", iterations,
                             curve_of(results, of, "seconds").at(iterations).mean);
  };
  return {iterations_to_goal(results, contender) < iterations_to_goal(results, kBaseline),
          fmt::format("It {}. The autoencoder {}.", in_words(contender), in_words(kBaseline))};
}

Finding needs_fewer_labels(const Results& results, const Contender& contender) {
  const auto baseline = results.curve("few labels", kBaseline.name, "after");
  Finding finding{true, ""};
  for (const auto& [labels, accuracy] : results.curve("few labels", contender.name, "after")) {
    finding.holds = finding.holds && accuracy.mean > baseline.at(labels).mean;
    finding.evidence += fmt::format("With {} labels, {:.1f}% against {:.1f}%. ", labels,
                                    accuracy.mean, baseline.at(labels).mean);
  }
  return finding;
}

} // namespace

std::string verdicts(const Results& results) {
  std::vector<std::vector<std::string>> rows{
      {"Claim, and our rule for it", "Network", "Verdict", "Evidence"}};
  const auto judge = [&](const char* claim, const char* rule, const Method& method,
                         const auto& find) {
    std::string heading = fmt::format("{}<br><small>{}</small>", claim, rule);
    for (const Contender& contender : kContenders) {
      const Finding finding = contender.method == method ? find(results, contender) : Finding{};
      if (!finding.evidence.empty()) {
        rows.push_back({std::exchange(heading, ""), title_of(contender.name),
                        finding.holds ? "<b>Holds</b>" : "<b>Does not hold</b>", finding.evidence});
      }
    }
  };
  judge("Fine-tuning adds about 10 points to the stacked autoencoder.",
        "7 to 13 points in the longest run", kSae,
        [](const auto&... of) { return gain_between(of..., 7, 13); });
  judge("Without fine-tuning, the Lie stack comes close to its fine-tuned result.",
        "within 2 points in the longest run", kLie,
        [](const auto&... of) { return gain_between(of..., -2, 2); });
  judge("The Lie stack converges in fewer iterations.",
        "fewer than the autoencoder to reach 95%, fine-tuned", kLie, is_quicker);
  judge("The Lie stack generalises better from small samples.",
        "ahead of the autoencoder with each number of labels", kLie, needs_fewer_labels);
  return html::table(rows);
}

} // namespace mnist
