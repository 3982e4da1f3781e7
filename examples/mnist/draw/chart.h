#pragma once

#include <map>
#include <string>
#include <vector>

namespace mnist {

/// One figure over the seeds.
struct Spread {
  double mean = 0;
  double least = 0;
  double most = 0;
};

/// A line through the means, in a band from the least to the most.
struct Series {
  /// Any text.
  std::string name;
  std::map<double, Spread> points;
  std::string colour;
  bool dashed = false;
};

struct Axes {
  std::string x_label, y_label;
  bool log_x = false;

  /// Lower values run off the chart.
  double y_floor = 0;
};

/// An SVG image with a legend, for a file of its own or inside a page.
std::string draw_chart(const Axes& axes, const std::vector<Series>& series);

} // namespace mnist
