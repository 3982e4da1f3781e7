#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// Numbers as people type them: decimal, with any leading zeros, a sign or an exponent. An error
/// names the `option`.
namespace mnist {

/// From 0 up to, but not including, `limit`.
double parse_real(const std::string& option, const std::string& text, double limit);

int64_t parse_integer(const std::string& option, const std::string& text, int64_t least,
                      int64_t most);

/// Integers between commas.
std::vector<int64_t> parse_integers(const std::string& option, const std::string& text,
                                    int64_t least, int64_t most);

} // namespace mnist
