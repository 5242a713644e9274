#include "codemap/pdata/import.h"
#include "vm_profiler/os/threads_windows.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/target/process_windows.h"

namespace vmp::internal {
namespace {

// A JIT may free its code and its tables at any moment, so the system does the copying.
class JitBytes final : public pdata::ImageBytes {
 public:
  explicit JitBytes(Address base) : base_(base) {}
  bool Read(pdata::Rva from, std::span<uint8_t> to) const override {
    return TryCopyMemory(base_ + Raw(from), to);
  }

 private:
  Address base_;
};

}  // namespace

ProcessId LocalTarget::id() const { return ThisProcessId(); }
std::string LocalTarget::ProgramName() const { return ThisProgramName(); }
std::vector<ThreadId> LocalTarget::ListThreads() const { return ListThreadsOf(id()); }
void LocalTarget::FindFile(LoadedImage& image) { FindFileOf(image); }

void LocalTarget::ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const {
  ForEachMappingOf(GetCurrentProcess(), visit);
}

bool LocalTarget::Read(Address from, std::span<uint8_t> to) const {
  return TryCopyMemory(from, to);
}

std::vector<uint8_t> LocalTarget::CopyFromImage(const LoadedImage& image, AddressRange range) {
  return CopyFromImageIn(*this, image, range);
}

std::optional<bool> LocalTarget::IsInLoadedImage(Address address) {
  MEMORY_BASIC_INFORMATION run;
  return VirtualQuery(address.As<void>(), &run, sizeof run) != 0 && run.Type == MEM_IMAGE;
}

// The one lookup serves RtlAddFunctionTable, its growable kin, and a JIT's callback. It is not made
// for an image, whose table the system reads in place, and which may be being unloaded.
std::optional<RegisteredRule> LocalTarget::FindRegisteredRule(Address address) const {
  if (IsInLoadedImage(address) == true) return std::nullopt;
  DWORD64 base = 0;
  const RUNTIME_FUNCTION* entry = RtlLookupFunctionEntry(address.value(), &base, nullptr);
  if (entry == nullptr) return std::nullopt;
  const auto function = ReadValue<pdata::RuntimeFunction>(*this, Address::Of(entry));
  if (!function) return std::nullopt;
  const auto at = static_cast<pdata::Rva>(address - Address(base));
  const std::optional<UnwindRule> rule = pdata::ReadRule(JitBytes(Address(base)), *function, at);
  if (!rule) return std::nullopt;
  return RegisteredRule{*rule, function->size()};
}

}  // namespace vmp::internal
