#pragma once

#include "compare/contender.h"

namespace mnist {

/// What the page calls a method of results.csv.
std::string title_of(std::string_view method);

/// A metric against the iterations, at the contender's own decay.
std::map<double, Spread> curve_of(const Results& results, const Contender& contender,
                                  const std::string& metric);

/// The Lie paper's claims, judged by fixed rules on the results, unless the study is quick.
std::string verdicts(const Study& study);

/// Filters, reconstructions and samples of freshly trained layers.
std::string gallery(const Study& study);

/// The page, with `pictures` at its end.
std::string report(const Study& study, const std::string& pictures);

} // namespace mnist
