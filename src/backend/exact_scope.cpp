#include "backend/exact_scope.h"

#include <torch/version.h>

#include <mutex>

namespace liestack::detail {
namespace {

bool onednn_may_round_products() {
#if TORCH_VERSION_MINOR >= 10
  const at::Float32Precision precision =
      at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL);
  return precision == at::Float32Precision::BF16 || precision == at::Float32Precision::TF32;
#elif TORCH_VERSION_MINOR == 9 // The getter below throws there once a backend has its own setting.
  const std::string precision = at::globalContext().float32Precision("mkldnn", "matmul");
  return precision == "bf16" || precision == "tf32";
#else
  return at::globalContext().float32MatmulPrecision() != at::Float32MatmulPrecision::HIGHEST;
#endif
}

// NoTF32Guard does not reach oneDNN, whose only switch is shared by all threads.
struct OneDnnPause {
  std::mutex mutex;
  int scopes = 0;
  bool was_enabled = false;
} onednn_pause;

} // namespace

FullPrecision::FullPrecision() : pauses_onednn_(onednn_may_round_products()) {
  if (pauses_onednn_) {
    const std::scoped_lock lock(onednn_pause.mutex);
    if (onednn_pause.scopes++ == 0) {
      onednn_pause.was_enabled = at::globalContext().userEnabledMkldnn();
      at::globalContext().setUserEnabledMkldnn(false);
    }
  }
}

FullPrecision::~FullPrecision() {
  if (pauses_onednn_) {
    const std::scoped_lock lock(onednn_pause.mutex);
    if (--onednn_pause.scopes == 0) {
      at::globalContext().setUserEnabledMkldnn(onednn_pause.was_enabled);
    }
  }
}

} // namespace liestack::detail
