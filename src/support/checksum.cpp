#include "support/checksum.h"

#include <sys/param.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace liestack::detail {

// LibTorch ships its CRC as a header of definitions, and does not export them.
namespace crc {
#include <caffe2/serialize/crc_alt.h>
} // namespace crc

namespace {

#ifdef __x86_64__
constexpr size_t kBlock = 64;

// That CRC is slower than reading the file. Carry-less products first fold all whole blocks into
// one with the same remainder.
[[gnu::target("pclmul")]] uint32_t checksum_of_blocks(std::string_view blocks, uint32_t previous) {
  // The remainders of x⁴⁸⁰ and x⁵⁴⁴, with their bits in the CRC's order.
  const __m128i one_block_on = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  __m128i folded[4] = {_mm_cvtsi32_si128(static_cast<int>(~previous))};
  for (size_t at = 0; at < blocks.size(); at += kBlock) {
    const auto* block = reinterpret_cast<const __m128i*>(blocks.data() + at);
    for (__m128i& part : folded) {
      if (at > 0) {
        part = _mm_clmulepi64_si128(part, one_block_on, 0x00) ^
               _mm_clmulepi64_si128(part, one_block_on, 0x11);
      }
      part ^= _mm_loadu_si128(block++);
    }
  }
  return crc::crc32_fast(folded, kBlock, UINT32_MAX);
}
#endif

} // namespace

uint32_t checksum(std::string_view bytes, uint32_t previous) {
#ifdef __x86_64__
  if (const size_t whole = bytes.size() / kBlock * kBlock;
      whole > 0 && __builtin_cpu_supports("pclmul")) {
    previous = checksum_of_blocks(bytes.substr(0, whole), previous);
    bytes.remove_prefix(whole);
  }
#endif
  return crc::crc32_fast(bytes.data(), bytes.size(), previous);
}

uint32_t checksum(const at::Tensor& tensor, uint32_t previous) {
  uint32_t sum = checksum(c10::str(tensor.sizes()), previous);
  if (tensor.layout() != at::kStrided) {
    const at::Tensor entries = tensor.to_sparse().coalesce();
    return checksum(entries.values(), checksum(entries.indices().t(), sum));
  }
  // In pieces, so that a tensor on a device or with gaps is never copied whole.
  constexpr int64_t kPiece = int64_t{1} << 22;
  const at::Tensor rows = tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
  const int64_t step = 1 + (kPiece * rows.size(0) / std::max<int64_t>(1, rows.numel()));
  for (int64_t begin = 0; begin < rows.size(0); begin += step) {
    const at::Tensor piece = rows.slice(0, begin, begin + step);
    sum = checksum(bytes_in(piece.cpu().resolve_conj().resolve_neg().contiguous()), sum);
  }
  return sum;
}

} // namespace liestack::detail
