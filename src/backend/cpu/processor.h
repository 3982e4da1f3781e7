#pragma once

#include <cstdint>

namespace liestack::detail {

enum class InstructionSet : uint8_t { Baseline, Avx2, Avx512 };

/// How work runs on this CPU. It follows from the model of the processor and never from a timing,
/// so that equal seeds give equal results.
struct Processor {
  /// The widest that LibTorch uses, which ATEN_CPU_CAPABILITY can lower.
  InstructionSet instructions = InstructionSet::Baseline;

  /// Whether float32 products of any size take gemm.h in place of LibTorch's BLAS.
  bool outruns_blas = false;

  /// Without them, the CPU takes the tensor backend, as other devices do.
  bool has_own_backends = true;
};

/// Tests and benchmarks may assign to it, while nothing else runs.
Processor& processor();

} // namespace liestack::detail
