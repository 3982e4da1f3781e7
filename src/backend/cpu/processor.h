#pragma once

#include <cstdint>

namespace liestack::detail {

enum class InstructionSet : uint8_t { Baseline, Avx2, Avx512 };

/// Which float32 products take gemm.h in place of LibTorch's BLAS.
enum class OwnProducts : uint8_t {
  Small,

  /// Also those of which one triangle is needed, for which LibTorch has no call.
  Halves,
  All,
};

/// How work runs on this CPU. It follows from the model of the processor and never from a timing,
/// so that equal seeds give equal results.
struct Processor {
  /// The widest that LibTorch uses, which ATEN_CPU_CAPABILITY can lower.
  InstructionSet instructions = InstructionSet::Baseline;

  OwnProducts own_products = OwnProducts::Small;

  /// Without them, the CPU takes the tensor backend, as other devices do.
  bool has_own_backends = true;

  /// Whether LibTorch has instructions for products in bfloat16.
  bool multiplies_bfloat16 = false;
};

/// Tests and benchmarks may assign to it, while nothing else runs.
Processor& processor();

} // namespace liestack::detail
