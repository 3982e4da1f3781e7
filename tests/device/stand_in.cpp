#include "device/stand_in.h"

#include "io/export/nested.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <atomic>

namespace test {
namespace {

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;
const c10::Device kDevice(kType, 0); // NOLINT(bugprone-throwing-static-initialization)
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

// Autograd runs a device's work on a thread of its own.
std::atomic<int64_t> operations, waits, uploaded;
std::atomic<bool> rounds_products;

// The copies that carry an operation out on the CPU are not the caller's.
thread_local int depth = 0;

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    memory.unsafe_set_device(kDevice);
    return memory;
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} allocator;

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  c10::Device getDevice() const override { return kDevice; }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return kDevice; }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, kDevice);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return stream; }
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

// The same memory as a CPU tensor.
at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) {
    return tensor;
  }
  at::Tensor alias =
      at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, &allocator, kKeys,
                                           c10::dtype_or_default(type));
}

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &allocator, kKeys, c10::dtype_or_default(type), format);
}

const at::Tensor& resize_on_device(const at::Tensor& tensor, at::IntArrayRef sizes,
                                   std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() != sizes) {
    const at::Tensor fresh = empty(sizes, tensor.scalar_type(), {}, {}, {}, format);
    tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(fresh.storage());
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, fresh.strides(), 0);
  }
  return tensor; // NOLINT(bugprone-return-const-ref-from-parameter): the operator's schema does.
}

at::Tensor& set_storage(at::Tensor& tensor, at::Storage storage, int64_t offset,
                        at::IntArrayRef sizes, at::IntArrayRef strides) {
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

// So that `Module::to` can move a parameter here.
bool can_take_data(const at::Tensor& /*tensor*/, const at::Tensor& /*data*/) {
  return true;
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (depth == 0) {
    ++operations;
    waits += to.is_cpu() || (from.is_cpu() && !non_blocking) ? 1 : 0;
    uploaded += from.is_cpu() ? from.numel() : 0;
  }
  on_host(to).copy_(on_host(from));
  return to;
}

at::Tensor copy_from_and_resize(const at::Tensor& from, const at::Tensor& to) {
  return copy_from(
      from, to.is_cpu() ? to.resize_(from.sizes()) : resize_on_device(to, from.sizes(), {}), false);
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const std::string& name = op.operator_name().name;
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  for (const at::Tensor& tensor : liestack::detail::tensors_within(arguments)) {
    TORCH_CHECK(!tensor.is_cpu() || tensor.dim() == 0 || name.starts_with("aten::index."), name,
                " got tensors on different devices");
  }
  if (depth == 0) {
    ++operations;
    waits += op.hasTag(at::Tag::data_dependent_output) || name == "aten::nonzero" ? 1 : 0;
  }
  ++depth;
  const auto leave = c10::make_scope_exit([] { --depth; });
  if (rounds_products && (name == "aten::baddbmm" || name == "aten::addmm")) {
    for (c10::IValue* factor :
         {&*(stack->end() - arguments.size() + 1), &*(stack->end() - arguments.size() + 2)}) {
      const at::Tensor rounded = factor->toTensor().clone();
      on_host(rounded).view(at::kInt).bitwise_and_(~0x1fff);
      *factor = rounded;
    }
  }
  at::native::cpu_fallback(op, stack);
}

} // namespace

c10::Device install_stand_in() {
  static const Guard guard;
  static const c10::impl::DeviceGuardImplRegistrar registrar(kType, &guard);
  static Hooks hooks;
  at::RegisterPrivateUse1HooksInterface(&hooks);
  c10::register_privateuse1_backend("standin");
  c10::SetAllocator(kType, &allocator);

  static torch::Library aten = MAKE_TORCH_LIBRARY_IMPL(aten, PrivateUse1);
  aten.impl("empty.memory_format", &empty);
  aten.impl("empty_strided", &empty_strided);
  aten.impl("resize_", &resize_on_device);
  aten.impl("set_.source_Storage_storage_offset", &set_storage);
  aten.impl("_has_compatible_shallow_copy_type", &can_take_data);
  aten.impl("_copy_from", &copy_from);
  aten.impl("_copy_from_and_resize", &copy_from_and_resize);
  aten.impl("as_strided", &at::native::as_strided_tensorimpl);
  aten.impl("view", &at::native::view);
  aten.impl("_reshape_alias", &at::native::_reshape_alias);
  aten.impl("view_as_real", &at::native::view_as_real);
  aten.impl("view_as_complex", &at::native::view_as_complex);
  aten.impl("unfold", &at::native::unfold);
  // One kernel on CUDA, and otherwise a loop of copies.
  aten.impl("_foreach_copy_", torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
  for (const char* name : {"convolution", "convolution_backward"}) {
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
  }
  static torch::Library autograd = MAKE_TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1);
  autograd.impl("_has_compatible_shallow_copy_type", &can_take_data);
  // The copy itself resolves a conjugate view, which would otherwise call it again.
  static torch::Library conjugate = MAKE_TORCH_LIBRARY_IMPL(aten, Conjugate);
  conjugate.impl("_copy_from", torch::CppFunction::makeFallthrough());
  static torch::Library all = MAKE_TORCH_LIBRARY_IMPL(_, PrivateUse1);
  all.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
  return kDevice;
}

DeviceCounts take_device_counts() {
  return {operations.exchange(0), waits.exchange(0), uploaded.exchange(0)};
}

void round_products_on_stand_in(bool rounds) {
  rounds_products = rounds;
}

} // namespace test
