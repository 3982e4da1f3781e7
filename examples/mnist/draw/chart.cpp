#include "draw/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace mnist {
namespace {

constexpr double kLeft = 48;
constexpr double kRight = 448;
constexpr double kTop = 10;
constexpr double kBottom = 250;

// Maps values to pixels, and knows round values between its ends.
struct Scale {
  double low, high, from, to;
  bool logarithmic;

  double operator()(double value) const {
    const auto warp = [&](double x) { return logarithmic ? std::log(x) : x; };
    return std::lerp(from, to, (warp(value) - warp(low)) / (warp(high) - warp(low)));
  }

  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> round;
    for (int power = -6; power <= 6; ++power) {
      for (const int digit : {1, 2, 5}) {
        round.push_back(digit * std::pow(10, power));
      }
    }
    if (logarithmic) {
      std::erase_if(round, [&](double value) { return value < low || value > high; });
      return round;
    }
    const double step = *std::ranges::lower_bound(round, std::min((high - low) / 6, round.back()));
    std::vector<double> ticks;
    for (auto i = std::llround(std::ceil(low / step)); static_cast<double>(i) * step <= high; ++i) {
      ticks.push_back(static_cast<double>(i) * step);
    }
    return ticks;
  }
};

std::pair<Scale, Scale> scales_for(const Axes& axes, const std::vector<Series>& series) {
  Scale x{HUGE_VAL, -HUGE_VAL, kLeft, kRight, axes.log_x};
  Scale y{HUGE_VAL, -HUGE_VAL, kBottom, kTop, false};
  for (const Series& line : series) {
    for (const auto& [setting, spread] : line.points) {
      x.low = std::min(x.low, setting);
      x.high = std::max(x.high, setting);
      y.low = std::min(y.low, spread.least);
      y.high = std::max(y.high, spread.most);
    }
  }
  y.low = y.high > axes.y_floor ? std::max(y.low, axes.y_floor) : y.low;
  const double margin = std::max(0.04 * (y.high - y.low), 1e-3);
  y.low -= margin;
  y.high += margin;
  x.high = std::max(x.high, 1.01 * x.low);
  return {x, y};
}

std::string draw_axes(const Axes& axes, const Scale& x, const Scale& y) {
  std::string svg;
  for (const double tick : y.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0} {2:.1f}H{1}" stroke="#e4e4e4"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5:g}</text>)",
        kLeft, kRight, y(tick), kLeft - 6, y(tick) + 4, tick);
  }
  for (const double tick : x.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0:.1f} {1}V{2}" stroke="#e4e4e4"/><text x="{0:.1f}" y="{3}">{4:g}</text>)",
        x(tick), kTop, kBottom, kBottom + 16, tick);
  }
  return svg +
         fmt::format(
             R"svg(<text x="{}" y="{}">{}</text><text transform="translate(11 {}) rotate(-90)">{}</text>)svg",
             (kLeft + kRight) / 2, kBottom + 34, axes.x_label, (kTop + kBottom) / 2, axes.y_label);
}

std::string draw_series(const Series& line, const Scale& x, const Scale& y) {
  std::string means;
  std::string band;
  for (const auto& [setting, spread] : line.points) {
    means += fmt::format("{:.1f},{:.1f} ", x(setting), y(spread.mean));
    band = fmt::format("{0:.1f},{1:.1f} {3}{0:.1f},{2:.1f} ", x(setting), y(spread.least),
                       y(spread.most), band);
  }
  return fmt::format(
      R"(<polygon points="{0}" fill="{2}" opacity=".2"/><polyline points="{1}" fill="none" stroke="{2}" stroke-width="2" stroke-dasharray="{3}"/>)",
      band, means, line.colour, line.dashed ? "5 4" : "none");
}

// Control characters have no place in XML, even as references.
std::string as_xml_text(const std::string& text) {
  std::string xml;
  for (const unsigned char letter : text) {
    const bool is_markup = letter == '&' || letter == '<' || letter == '>';
    xml += is_markup ? fmt::format("&#{};", letter)
                     : std::string(1, letter < ' ' ? ' ' : static_cast<char>(letter));
  }
  return xml;
}

std::string draw_legend_entry(const Series& line, double x, double y) {
  return fmt::format(
      R"(<path d="M{} {}h22" stroke="{}" stroke-width="2" stroke-dasharray="{}"/><text x="{}" y="{}" text-anchor="start">{}</text>)",
      x, y, line.colour, line.dashed ? "5 4" : "none", x + 27, y + 4, as_xml_text(line.name));
}

} // namespace

std::string draw_chart(const Axes& axes, const std::vector<Series>& series) {
  constexpr double kLegendRow = 16;
  const auto [x, y] = scales_for(axes, series);
  std::string lines;
  std::string legend;
  double row = kBottom + 36;
  for (size_t i = 0; i < series.size(); ++i) {
    row += i % 2 == 0 ? kLegendRow : 0;
    lines += draw_series(series[i], x, y);
    legend += draw_legend_entry(series[i], i % 2 == 0 ? 4 : 236, row);
  }
  // The inner svg clips the lines to the axes.
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 464 {0}" role="img" aria-label="{1} against {2}" font-family="sans-serif" font-size="11" fill="#444" text-anchor="middle"><rect width="464" height="{0}" fill="#fff"/>{3}<svg width="464" height="{4}">{5}</svg>{6}</svg>)"
      "\n",
      row + kLegendRow, axes.y_label, axes.x_label, draw_axes(axes, x, y), kBottom, lines, legend);
}

} // namespace mnist
