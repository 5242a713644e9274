// The system's header has to come before this one.
// clang-format off
#include "vm_profiler/os/system_windows.h"
#include <psapi.h>
// clang-format on

#include <algorithm>

#include "vm_profiler/backtrace/crash_printer.h"
#include "vm_profiler/backtrace/mapped_images.h"
#include "vm_profiler/images/pe/pe_code.h"

namespace vmp::internal {
namespace {

// DbgHelp allocates, so the only names are those that the image exports.
class MappedPe final : public MappedImage {
 public:
  MappedPe(Address base, const PeHeaders& headers)
      : base_(base),
        range_(headers.CodeAt(base)),
        code_(headers, {base.As<const uint8_t>(), headers.nt.OptionalHeader.SizeOfImage},
              PeCode::Layout::kLoaded) {
    std::array<wchar_t, kLongestPath> wide;
    const DWORD size =
        GetMappedFileNameW(GetCurrentProcess(), base.As<void>(), wide.data(), kLongestPath);
    WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(size), path_.data(),
                        static_cast<int>(path_.size() - 1), nullptr, nullptr);
    std::ranges::replace(path_, '\\', '/');
  }

  std::string_view path() const override { return path_.data(); }
  AddressRange code() const override { return range_; }
  uint64_t FileAddress(Address address) const override { return address - base_; }

  bool ReadRule(Address address, LooseRule& out) const override {
    const std::optional<UnwindRule> rule = code_.ReadRule(RvaOf(address));
    if (rule) out = {*rule};
    return rule.has_value();
  }

  std::string_view FindSymbol(Address address) override {
    return code_.ExportAt(code_.EntryOf(RvaOf(address)).value_or(RvaOf(address)));
  }

 private:
  static constexpr DWORD kLongestPath = 4096;

  Rva RvaOf(Address address) const { return static_cast<Rva>(FileAddress(address)); }

  const Address base_;
  const AddressRange range_;
  const PeCode code_;
  std::array<char, size_t{3} * kLongestPath + 1> path_{};  // It ends in NUL.
};

class MappedPes final : public MappedImages {
 public:
  MappedImage* Find(Address address) override {
    if (last_ && last_->code().Contains(address)) return &*last_;
    const MEMORY_BASIC_INFORMATION run = Query(address);
    if (run.Type != MEM_IMAGE) return nullptr;
    const Address base = Address::Of(run.AllocationBase);
    const std::optional<PeHeaders> headers = PeHeaders::Read(SteadyMemory(), base);
    if (!headers || !headers->CodeAt(base).Contains(address)) return nullptr;
    return &last_.emplace(base, *headers);
  }

  bool IsNotExecutable(Address address) override {
    return (Query(address).Protect & kExecutablePages) == 0;
  }

  bool is_blind() const override { return false; }

 private:
  static MEMORY_BASIC_INFORMATION Query(Address address) {
    MEMORY_BASIC_INFORMATION run{};
    VirtualQuery(address.As<void>(), &run, sizeof run);
    return run;
  }

  std::optional<MappedPe> last_;
};

}  // namespace

void WithMappedImages(void (*use)(MappedImages&, void* argument), void* argument) {
  MappedPes images;
  use(images, argument);
}

// Neither of the demanglers for Windows' names does without the heap.
CrashPrinter::Text CrashPrinter::Demangle(std::string_view symbol) {
  Text text;
  text.Append(symbol);
  return text;
}

}  // namespace vmp::internal
