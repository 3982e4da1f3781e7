#pragma once

#include "liestack/support/errors.h"

#include <c10/util/StringUtil.h>

namespace liestack::detail {

/// Throws an `Error` whose message is the `pieces` in a row.
template <typename Error = c10::Error, typename... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  throw Error({__func__, __FILE__, __LINE__}, c10::str(pieces...));
}

/// The first line of what `error` says, without a backtrace.
inline std::string first_line(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  const std::string text = torch_error != nullptr ? torch_error->msg() : error.what();
  return text.substr(0, text.find('\n'));
}

} // namespace liestack::detail
