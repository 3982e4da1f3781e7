#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace liestack::detail {

/// The results of `op` on meta tensors, for common operations whose meta kernels are in PyTorch's
/// Python and not in LibTorch. Nothing for any other operation, or for other tensors.
std::optional<std::vector<at::Tensor>> own_meta_results(const c10::OperatorHandle& op,
                                                        c10::ArrayRef<c10::IValue> arguments);

} // namespace liestack::detail
