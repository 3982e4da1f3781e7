#include "backend/cpu/processor.h"

#include <ATen/Context.h>
#include <ATen/Version.h>

namespace liestack::detail {

Processor& processor() {
  static Processor found = [] {
    Processor result;
#ifdef __x86_64__
    const std::string capability = at::get_cpu_capability();
    result.instructions = capability == "AVX512" ? InstructionSet::Avx512
                          : capability == "AVX2" ? InstructionSet::Avx2
                                                 : InstructionSet::Baseline;
    // MKL does not use AVX-512 on AMD's processors.
    result.outruns_blas =
        result.instructions == InstructionSet::Avx512 && at::hasMKL() && __builtin_cpu_is("amd");
#endif
    return result;
  }();
  return found;
}

} // namespace liestack::detail
