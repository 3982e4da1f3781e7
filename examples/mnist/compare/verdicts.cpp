#include "compare/html.h"
#include "compare/report.h"

#include <fmt/format.h>

namespace mnist {
namespace {

constexpr double kLongestRun = 400;
constexpr double kGoal = 95;

double final_accuracy(const Results& results, const std::string& method,
                      const std::string& metric) {
  return results.curve("iterations", method, metric).at(kLongestRun).mean;
}

double gain_from_fine_tuning(const Results& results, const std::string& method) {
  return final_accuracy(results, method, "after") - final_accuracy(results, method, "before");
}

std::string gain_in_words(const Results& results, const std::string& method) {
  return fmt::format("{:.1f}% without fine-tuning and {:.1f}% with it, {:.1f} points more.",
                     final_accuracy(results, method, "before"),
                     final_accuracy(results, method, "after"),
                     gain_from_fine_tuning(results, method));
}

// The fewest iterations at which the mean reaches the goal; infinite if it never does.
double iterations_to_goal(const Results& results, const std::string& method) {
  for (const auto& [iterations, accuracy] : results.curve("iterations", method, "after")) {
    if (accuracy.mean >= kGoal) {
      return iterations;
    }
  }
  return HUGE_VAL;
}

std::string goal_in_words(const Results& results, const std::string& method) {
  const double iterations = iterations_to_goal(results, method);
  return std::isinf(iterations)
             ? fmt::format("{}: not within {} iterations.", title_of(method), kLongestRun)
             : fmt::format("{}: {} iterations, {:.1f} s.", title_of(method), iterations,
                           results.curve("iterations", method, "seconds").at(iterations).mean);
}

std::string verdict(bool holds) {
  return holds ? "<b>Holds</b>" : "<b>Does not hold</b>";
}

} // namespace

std::string verdicts(const Results& results) {
  const double gain = gain_from_fine_tuning(results, "sae");
  std::vector<std::vector<std::string>> rows{
      {"Claim, and our rule for it", "Model", "Verdict", "Evidence"},
      {"Fine-tuning adds about 10 points to the stacked autoencoder.<br><small>7 to 13 points at "
       "400 iterations</small>",
       title_of("sae"), verdict(std::abs(gain - 10) <= 3), gain_in_words(results, "sae")}};
  std::string claim = "Without fine-tuning, the Lie stack comes close to the fine-tuned result.<br>"
                      "<small>within 2 points at 400 iterations</small>";
  for (const std::string method : {"lie-paper", "lie"}) {
    rows.push_back({std::exchange(claim, ""), title_of(method),
                    verdict(gain_from_fine_tuning(results, method) <= 2),
                    gain_in_words(results, method)});
  }
  claim = fmt::format("The Lie stack converges in fewer iterations.<br>"
                      "<small>fewer than the autoencoder to {}%, fine-tuned</small>",
                      kGoal);
  for (const std::string method : {"lie-paper", "lie"}) {
    rows.push_back(
        {std::exchange(claim, ""), title_of(method),
         verdict(iterations_to_goal(results, method) < iterations_to_goal(results, "sae")),
         goal_in_words(results, method) + " " + goal_in_words(results, "sae")});
  }
  return html::table(rows) + fmt::format("<p>The controls, to the same {}%. {} {}</p>\n", kGoal,
                                         goal_in_words(results, "none"),
                                         goal_in_words(results, "plain"));
}

} // namespace mnist
