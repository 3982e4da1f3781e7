#include "io/export/value_audit.h"

#include "io/export/nested.h"
#include "support/fail.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/version.h>

namespace liestack::detail {
namespace {

// What a hidden tensor holds. Asking it for its data throws.
const c10::Storage& unreadable_storage() {
  static const c10::Storage storage = [] {
    c10::Storage none;
#if TORCH_VERSION_MINOR >= 9 // Unlike no storage at all, this one can be compared with others.
    none = c10::Storage::create_legacy(at::kCPU);
    none.unsafeGetStorageImpl()->release_data_and_set_meta_custom_data_ptr_error_msg_("hidden");
#endif
    return none;
  }();
  return storage;
}

// The setters of a tensor's storage would change its device too.
c10::Storage& storage_of(c10::TensorImpl* tensor) {
  return const_cast<c10::Storage&>(tensor->unsafe_storage());
}

const void* memory_of(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided
             ? static_cast<const void*>(
                   storage_of(tensor.unsafeGetTensorImpl()).unsafeGetStorageImpl())
             : tensor.unsafeGetTensorImpl();
}

bool gives_a_value(const c10::OperatorHandle& op) {
  return op.hasTag(at::Tag::data_dependent_output) || op.operator_name().name == "aten::is_nonzero";
}

// Attention goes on to the weight or the bias of its three projections, or to a slice of either.
bool is_attention_projection(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments,
                             int64_t width) {
  const std::string& name = op.operator_name().name;
  return (name == "aten::slice" || name == "aten::t" || name == "aten::linear") &&
         std::ranges::any_of(tensors_within(arguments), [&](const at::Tensor& tensor) {
           return tensor.sizes() == at::IntArrayRef({3 * width, width});
         });
}

} // namespace

void ValueAudit::refuse(std::string finding) {
  finding_ = std::move(finding);
  fail(finding_);
}

void ValueAudit::hide(const at::Tensor& tensor) {
  c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
  if (reach_ == Reach::Memory && tensor.layout() == at::kStrided && !hidden_.contains(impl)) {
    hidden_.try_emplace(impl, WeakTensor(tensor.getIntrusivePtr()),
                        std::exchange(storage_of(impl), unreadable_storage()));
  }
}

void ValueAudit::reveal(c10::ArrayRef<c10::IValue> values) {
  for (const at::Tensor& tensor : tensors_within(values)) {
    if (auto entry = hidden_.extract(tensor.unsafeGetTensorImpl())) {
      storage_of(entry.key()) = std::move(entry.mapped().second);
    } else if (memory_of(tensor) == unreadable_storage().unsafeGetStorageImpl()) {
      refuse("data() in place of detach()");
    }
  }
}

void ValueAudit::reveal_all() {
  for (auto& [impl, held] : std::exchange(hidden_, {})) {
    if (!held.first.expired()) {
      storage_of(impl) = std::move(held.second);
    }
  }
}

// Returns all tensors that were seen on the same memory.
const std::vector<ValueAudit::WeakTensor>& ValueAudit::remember(const at::Tensor& tensor) {
  Views& views = seen_[memory_of(tensor)];
  views.memory = storage_of(tensor.unsafeGetTensorImpl());
  views.tensors.emplace_back(tensor.getIntrusivePtr());
  return views.tensors;
}

bool ValueAudit::depends_on_inputs(c10::ArrayRef<c10::IValue> arguments) const {
  return std::ranges::any_of(tensors_within(arguments), [&](const at::Tensor& tensor) {
    return dependent_.contains(memory_of(tensor));
  });
}

void ValueAudit::begin(const std::vector<at::Tensor>& inputs) {
  for (const at::Tensor& input : inputs) {
    dependent_.insert(memory_of(input));
    remember(input);
    hide(input);
  }
}

void ValueAudit::before(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  reveal(arguments);
  const std::string& name = op.operator_name().name;
  if (name == "aten::equal" && may_be_attention_inputs(arguments)) {
    compared_width_ = arguments[0].toTensor().size(-1);
    return;
  }
  if (const int64_t width = std::exchange(compared_width_, 0);
      width > 0 && !is_attention_projection(op, arguments, width)) {
    refuse("equal()");
  }
  if (gives_a_value(op) && depends_on_inputs(arguments)) {
    // A packed sequence's first batch size is that of the whole batch, whatever the lengths.
    const at::Tensor& read = arguments[0].toTensor();
    if (!batch_sizes_.contains(memory_of(read)) || read.storage_offset() != 0 || read.dim() != 0) {
      refuse(c10::str(name.substr(name.rfind(':') + 1), "() of a ", read.scalar_type(),
                      " tensor of shape ", read.sizes()));
    }
  }
}

void ValueAudit::after(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments,
                       c10::ArrayRef<c10::IValue> results) {
  std::vector<at::Tensor> touched = tensors_within(arguments);
  std::set<const void*> written;
  for (const at::Tensor& result : tensors_within(results)) {
    written.insert(memory_of(result));
  }
  for (const at::Tensor& argument : touched) {
    written.erase(memory_of(argument)); // A view is not a copy.
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* alias = op.schema().arguments()[i].alias_info();
    for (const at::Tensor& tensor : tensors_within(arguments[i])) {
      if (alias != nullptr && alias->isWrite()) {
        written.insert(memory_of(tensor));
      }
    }
  }
  if (op.operator_name().name == "aten::_pack_padded_sequence") {
    batch_sizes_.insert(memory_of(results[1].toTensor()));
  }

  const bool depends = depends_on_inputs(arguments);
  std::ranges::copy(tensors_within(results), std::back_inserter(touched));
  std::vector<at::Tensor> to_hide;
  for (const at::Tensor& tensor : touched) {
    const void* memory = memory_of(tensor);
    const std::vector<WeakTensor>& views = remember(tensor);
    if (depends && written.contains(memory) && dependent_.insert(memory).second) {
      for (const WeakTensor& view : views) {
        if (!view.expired()) {
          to_hide.emplace_back(view.lock());
        }
      }
    } else if (dependent_.contains(memory)) {
      to_hide.push_back(tensor);
    }
  }
  for (const at::Tensor& tensor : to_hide) {
    hide(tensor);
  }
}

void ValueAudit::end(const c10::IValue& output) {
  reveal(output);
  reveal_all();
  if (compared_width_ > 0) {
    refuse("equal()");
  }
}

} // namespace liestack::detail
