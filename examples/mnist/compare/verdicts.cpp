#include "compare/html.h"
#include "compare/report.h"

#include <fmt/format.h>

#include <cmath>

namespace mnist {
namespace {

constexpr double kGoal = 95;
constexpr Contender kBaseline = kContenders.front();

/// From the worst for a claim to the best, so that the least of several is that of them all.
enum class Verdict : uint8_t { Fails, Undecided, Holds };

/// What the results say of a claim for one network, and the figures that show it.
struct Finding {
  Verdict verdict;
  std::string evidence;
};

// Two standard errors of the test set, with half of the range over the seeds.
double noise_of(const Study& study, const Spread& accuracy) {
  const auto images = static_cast<double>(study.data.test.size());
  return std::hypot(2 * std::sqrt(accuracy.mean * (100 - accuracy.mean) / images),
                    (accuracy.most - accuracy.least) / 2);
}

// Whether `first` − `second` lies between those two.
Verdict difference_between(const Study& study, const Spread& first, const Spread& second,
                           double least, double most) {
  const double difference = first.mean - second.mean;
  const double room = std::min(difference - least, most - difference);
  const double noise = std::hypot(noise_of(study, first), noise_of(study, second));
  return room > noise ? Verdict::Holds : room < -noise ? Verdict::Fails : Verdict::Undecided;
}

Finding gain_between(const Study& study, const Contender& contender, double least, double most) {
  const Spread before = curve_of(study.results, contender, "before").rbegin()->second;
  const Spread after = curve_of(study.results, contender, "after").rbegin()->second;
  return {
      difference_between(study, after, before, least, most),
      fmt::format("{:.1f}% without fine-tuning and {:.1f}% with it, a change of {:+.1f} points.",
                  before.mean, after.mean, after.mean - before.mean)};
}

// The fewest iterations at which it reaches the goal, with `luck` times its noise added; infinite
// if it never does.
double iterations_to_goal(const Study& study, const Contender& contender, double luck) {
  for (const auto& [iterations, accuracy] : curve_of(study.results, contender, "after")) {
    if (accuracy.mean + (luck * noise_of(study, accuracy)) >= kGoal) {
      return iterations;
    }
  }
  return HUGE_VAL;
}

Finding is_quicker(const Study& study, const Contender& contender) {
  const auto in_words = [&](const Contender& of) {
    const double iterations = iterations_to_goal(study, of, 0);
    return std::isinf(iterations)
               ? "never gets there"
               : fmt::format("needs {} iterations and {:.0f} s", iterations,
                             curve_of(study.results, of, "seconds").at(iterations).mean);
  };
  const auto is_surely_ahead = [&](const Contender& one, const Contender& other) {
    return iterations_to_goal(study, one, -1) < iterations_to_goal(study, other, 1);
  };
  return {is_surely_ahead(contender, kBaseline)   ? Verdict::Holds
          : is_surely_ahead(kBaseline, contender) ? Verdict::Fails
                                                  : Verdict::Undecided,
          fmt::format("It {}. The autoencoder {}.", in_words(contender), in_words(kBaseline))};
}

Finding needs_fewer_labels(const Study& study, const Contender& contender) {
  const auto baseline = study.results.curve("few labels", kBaseline.name, "after");
  Finding finding{Verdict::Holds, ""};
  for (const auto& [labels, accuracy] :
       study.results.curve("few labels", contender.name, "after")) {
    finding.verdict = std::min(
        finding.verdict, difference_between(study, accuracy, baseline.at(labels), 0, HUGE_VAL));
    finding.evidence += fmt::format("With {} labels, {:.1f}% against {:.1f}%. ", labels,
                                    accuracy.mean, baseline.at(labels).mean);
  }
  return finding;
}

} // namespace

std::string verdicts(const Study& study) {
  constexpr std::array kWords{"<b>Does not hold</b>", "<b>Undecided</b>", "<b>Holds</b>"};
  std::vector<std::vector<std::string>> rows{
      {"Claim, and our rule for it", "Network", "Verdict", "Evidence"}};
  const auto judge = [&](const char* claim, const char* rule, const Method& method,
                         const auto& find) {
    std::string heading = fmt::format("{}<br><small>{}</small>", claim, rule);
    for (const Contender& contender : kContenders) {
      const Finding finding = contender.method == method ? find(study, contender) : Finding{};
      if (!finding.evidence.empty()) {
        rows.push_back({std::exchange(heading, ""), title_of(contender.name),
                        study.is_quick ? "None" : kWords.at(static_cast<size_t>(finding.verdict)),
                        finding.evidence});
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
  return (study.is_quick
              ? "<p>This is a quick report. Its runs are too short and too small for the paper's "
                "claims, so these figures decide nothing.</p>\n"
              : "<p>A claim is undecided if the noise could change its verdict. That is two "
                "standard errors of the test set, with half of the range over any seeds.</p>\n") +
         html::table(rows);
}

} // namespace mnist
