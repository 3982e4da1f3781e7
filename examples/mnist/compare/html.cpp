#include "compare/html.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace mnist::html {

std::string chart(std::string_view title, const Axes& axes, const std::vector<Series>& series) {
  return fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", title,
                     draw_chart(axes, series));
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
