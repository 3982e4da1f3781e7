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
    // On AMD's processors MKL does not use AVX-512, and our product is level with its AVX2.
    if (result.instructions != InstructionSet::Baseline && at::hasMKL() &&
        __builtin_cpu_is("amd")) {
      result.own_products =
          result.instructions == InstructionSet::Avx512 ? OwnProducts::All : OwnProducts::Halves;
    }
    result.multiplies_bfloat16 = result.instructions == InstructionSet::Avx512 && at::hasMKLDNN() &&
                                 __builtin_cpu_supports("avx512bf16");
#endif
    return result;
  }();
  return found;
}

} // namespace liestack::detail
