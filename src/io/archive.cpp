#include "io/archive.h"

#include "io/atomic_file.h"
#include "io/zip.h"
#include "support/fail.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>
#include <torch/csrc/jit/serialization/unpickler.h>

namespace liestack::detail {
namespace {

// Version 1 differs in a checksum of its own, which the zip's CRCs make needless, and in the
// entries of a snapshot (train/resume/old_snapshots.h).
constexpr int64_t kFormatVersion = 3;

template <typename Map> c10::impl::GenericDict dictionary_of(const Map& map) {
  c10::impl::GenericDict dictionary(c10::StringType::get(), c10::AnyType::get());
  for (const auto& [name, value] : map) {
    dictionary.insert(name, value);
  }
  return dictionary;
}

// A view would be saved with all of its storage.
at::Tensor whole_on_cpu(const at::Tensor& tensor) {
  const at::Tensor plain = tensor.detach().cpu().resolve_conj().resolve_neg();
  const bool whole = plain.layout() != at::kStrided || plain.nbytes() == plain.storage().nbytes();
  return whole ? plain : plain.clone();
}

c10::IValue unpickle_file(const std::filesystem::path& path) {
  std::map<std::string, Record> records;
  read_records(path, [&](Record record) { records[record.name] = std::move(record); });
  TORCH_CHECK(!records.contains("constants.pkl"), path,
              " is a TorchScript model or a file of torch::save, not a liestack checkpoint: read "
              "it with torch::jit::load or torch::load");
  TORCH_CHECK(records.contains("data.pkl"), path, " is damaged or not a liestack checkpoint");
  const Record& pickle = records["data.pkl"];
  std::string_view rest(static_cast<const char*>(pickle.data.get()), pickle.size);
  TORCH_CHECK(!rest.starts_with("\x80\x02"
                                "ccollections\nOrderedDict"),
              path,
              " is a Python state_dict, whose OrderedDict LibTorch cannot read: save it with "
              "torch.save(dict(model.state_dict()), path)");
  const auto read = [&](char* buffer, size_t size) {
    size = rest.copy(buffer, size);
    rest.remove_prefix(size);
    return size;
  };
  const auto storage = [&](const std::string& key) {
    return std::move(records.at("data/" + key).data);
  };
  try {
    return torch::jit::Unpickler(read, nullptr, nullptr, storage, at::kCPU).parse_ivalue();
  } catch (const std::exception&) {
    fail(path, " is damaged, or holds Python objects and is not a liestack checkpoint. From "
               "Python, save weights with torch.save(dict(model.state_dict()), path)");
  }
}

NamedTensors tensors_in(const c10::IValue& dictionary) {
  NamedTensors tensors;
  for (const auto& item : dictionary.toGenericDict()) {
    tensors[item.key().toStringRef()] = item.value().toTensor();
  }
  return tensors;
}

} // namespace

void write_archive(const Archive& archive, const std::filesystem::path& path) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : archive.tensors) {
    tensors[name] = whole_on_cpu(tensor);
  }
  const std::map<std::string, c10::IValue> root{{"liestack_version", kFormatVersion},
                                                {"content", archive.content},
                                                {"text", dictionary_of(archive.text)},
                                                {"tensors", dictionary_of(tensors)}};
  std::string pickle;
  // Python's safe loader refuses the type tags that torch::pickle_save would add.
  torch::jit::Pickler pickler([&](const char* bytes, size_t size) { pickle.append(bytes, size); },
                              nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(dictionary_of(root));
  pickler.stop();

  AtomicFile file(path);
  caffe2::serialize::PyTorchStreamWriter zip(file.writer());
  zip.writeRecord("data.pkl", pickle.data(), pickle.size());
  for (size_t i = 0; const at::Tensor& tensor : pickler.tensorData()) {
    zip.writeRecord(c10::str("data/", i++), tensor.storage().data(), tensor.storage().nbytes());
  }
  zip.writeEndOfFile();
  file.commit();
}

Archive read_archive(const std::filesystem::path& path,
                     std::initializer_list<std::string_view> contents) {
  const c10::IValue value = unpickle_file(path);
  Archive archive;
  int64_t version = 0;
  try {
    const auto root = value.toGenericDict();
    version = root.contains("liestack_version") ? root.at("liestack_version").toInt() : 0;
    if (version == 0) {
      archive = {"weights", {}, tensors_in(root)};
    } else if (version <= kFormatVersion) {
      archive = {root.at("content").toStringRef(), {}, tensors_in(root.at("tensors"))};
      for (const auto& item : root.at("text").toGenericDict()) {
        archive.text[item.key().toStringRef()] = item.value().toStringRef();
      }
    }
  } catch (const std::exception&) {
    fail(path, " is neither a liestack checkpoint nor a dictionary of tensors by name");
  }
  TORCH_CHECK(version <= kFormatVersion, path, " has format version ", version,
              ", and this liestack reads up to ", kFormatVersion, ": upgrade liestack");
  TORCH_CHECK(std::ranges::count(contents, archive.content) > 0, path, " holds \"", archive.content,
              "\", not \"", *contents.begin(), "\"");
  return archive;
}

} // namespace liestack::detail
