#pragma once

#include <c10/core/Device.h>

#include <cstdint>

/// A device that is the CPU underneath, but that LibTorch treats as an accelerator. It refuses
/// tensors of mixed devices, as CUDA does, and counts what costs time on a GPU.
namespace test {

/// Makes the device known to LibTorch, for the rest of the process.
c10::Device install_stand_in();

struct DeviceCounts {
  /// Calls that would launch a kernel. Views and allocations are none.
  int64_t operations = 0;

  /// Reads by the host, and writes that it waits for.
  int64_t waits = 0;

  /// Entries that went from the host to the device.
  int64_t uploaded = 0;
};

/// What has happened since the last call.
DeviceCounts take_device_counts();

/// Whether float32 products round their operands to TF32, whatever LibTorch is told.
void round_products_on_stand_in(bool rounds);

} // namespace test
