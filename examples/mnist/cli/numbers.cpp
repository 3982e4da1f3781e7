#include "cli/numbers.h"

#include <CLI/StringTools.hpp>
#include <c10/util/Exception.h>

#include <cmath>
#include <optional>
#include <sstream>

namespace mnist {
namespace {

// CLI11 would drop a comma, and read 010 as octal.
template <typename Number> std::optional<Number> whole_text_as(const std::string& text) {
  const std::string trimmed = CLI::detail::trim_copy(text);
  std::istringstream stream(trimmed);
  stream.imbue(std::locale::classic());
  Number number{};
  const bool is_decimal = trimmed.find_first_of("xX") == std::string::npos;
  return is_decimal && stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

void check_no_comma(const std::string& option, const std::string& text) {
  TORCH_CHECK(text.find(',') == std::string::npos, option, " ", text,
              " has a comma: write a decimal point, and nothing between thousands");
}

} // namespace

double parse_real(const std::string& option, const std::string& text, double limit) {
  check_no_comma(option, text);
  const double number = whole_text_as<double>(text).value_or(NAN);
  TORCH_CHECK(number >= 0 && number < limit, option, " must be a number of at least 0 and below ",
              limit, ", got \"", text, "\"");
  return number;
}

int64_t parse_integer(const std::string& option, const std::string& text, int64_t least,
                      int64_t most) {
  check_no_comma(option, text);
  std::optional<int64_t> number = whole_text_as<int64_t>(text);
  if (const double real = whole_text_as<double>(text).value_or(NAN);
      !number && real == std::floor(real) && std::abs(real) < 0x1p53) {
    const size_t point = text.find('.');
    TORCH_CHECK(point == std::string::npos || text.substr(point) != ".000", option, " ", text,
                " could be in thousands: write it without the point");
    number = static_cast<int64_t>(real); // Such as 1e4.
  }
  TORCH_CHECK(number && *number >= least && *number <= most, option,
              " must be a whole number from ", least, " to ", most, ", got \"", text, "\"");
  return *number;
}

std::vector<int64_t> parse_integers(const std::string& option, const std::string& text,
                                    int64_t least, int64_t most) {
  TORCH_CHECK(!text.ends_with(','), option, " ", text,
              " ends with a comma: add a number, or drop it");
  std::vector<int64_t> numbers;
  for (const std::string& piece : CLI::detail::split(text, ',')) {
    const bool after_thousands =
        !numbers.empty() && numbers.back() * 1000 < most && piece.size() == 3;
    TORCH_CHECK(!after_thousands || (piece[0] != '0' && numbers.back() > 1), option, " ", text,
                " seems to have a comma between thousands, but commas part the numbers");
    numbers.push_back(parse_integer(option, piece, least, most));
  }
  return numbers;
}

} // namespace mnist
