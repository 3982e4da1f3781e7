#include "compare/html.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <ranges>
#include <span>

namespace mnist::html {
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
        R"(<path d="M{0} {2:.1f}H{1}" class="grid"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5:g}</text>)",
        kLeft, kRight, y(tick), kLeft - 6, y(tick) + 4, tick);
  }
  for (const double tick : x.ticks()) {
    svg += fmt::format(
        R"(<path d="M{0:.1f} {1}V{2}" class="grid"/><text x="{0:.1f}" y="{3}">{4:g}</text>)",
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

} // namespace

std::string chart(std::string_view title, const Axes& axes, const std::vector<Series>& series) {
  const auto [x, y] = scales_for(axes, series);
  std::string lines;
  std::string legend;
  for (const Series& line : series) {
    lines += draw_series(line, x, y);
    legend += fmt::format(R"(<span><i style="border-top:2px {} {}"></i>{}</span> )",
                          line.dashed ? "dashed" : "solid", line.colour, line.name);
  }
  // The inner svg clips the lines to the axes.
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 464 290" role="img" aria-label="{0}" text-anchor="middle">{1}<svg width="464" height="{2}">{3}</svg></svg><p class="legend">{4}</p></figure>)"
      "\n",
      title, draw_axes(axes, x, y), kBottom, lines, legend);
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::string text =
      fmt::format("<div class=\"wide\"><table><tr><th>{}", fmt::join(rows.front(), "<th>"));
  for (const auto& row : std::span(rows).subspan(1)) {
    text += fmt::format("\n<tr><td>{}", fmt::join(row, "<td>"));
  }
  return text + "</table></div>\n";
}

std::string picture(std::string_view caption, const std::string& png) {
  const std::vector<uint8_t> bytes(png.begin(), png.end());
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><img alt="{0}" src="data:image/png,%{1:02x}"></figure>)"
      "\n",
      caption, fmt::join(bytes, "%"));
}

std::string number(const Spread& spread, int decimals) {
  return spread.least == spread.most
             ? fmt::format("{:.{}f}", spread.mean, decimals)
             : fmt::format("{0:.{3}f} <small>{1:.{3}f}–{2:.{3}f}</small>", spread.mean,
                           spread.least, spread.most, decimals);
}

std::string page(std::string_view title, std::string_view body) {
  constexpr std::string_view kStyle = R"(
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr)); gap: 1rem 2rem }
figure { margin: 0 } figcaption { font-weight: 600 }
img { width: 100%; image-rendering: pixelated }
svg text { font-size: 11px; fill: #444 } .grid { stroke: #e4e4e4 }
.legend { font-size: 13px; margin: 0 } .legend span { display: inline-block; margin-right: .8em }
.legend i { display: inline-block; width: 22px; margin-right: 5px; vertical-align: middle }
.wide { overflow-x: auto } table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem 1.2rem .3rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid #ddd }
small { color: #666; white-space: nowrap }
)";
  return fmt::format("<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                     "<title>{0}</title><style>{1}</style>\n<h1>{0}</h1>\n{2}</html>\n",
                     title, kStyle, body);
}

} // namespace mnist::html
