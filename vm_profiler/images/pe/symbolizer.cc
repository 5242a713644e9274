#include <cxxabi.h>

#include "vm_profiler/images/pe/dbghelp_module.h"
#include "vm_profiler/images/pe/own_symbols.h"
#include "vm_profiler/images/symbol_names.h"
#include "vm_profiler/images/symbols.h"

namespace vmp::internal {
namespace {

// DbgHelp undoes MSVC's mangling, but not GCC's.
std::string DisplayName(const std::string& symbol) {
  if (symbol.starts_with('?')) return symbol;
  std::string name(WithoutSuffixes(symbol));
  if (!IsMangled(name)) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? demangled.get() : name;
}

class Symbolizer final : public Symbols {
 public:
  Symbolizer(std::string path, std::shared_ptr<const PeImage> image)
      : path_(std::move(path)), image_(std::move(image)) {
    if (image_ == nullptr) return;
    own_symbols_ = OwnSymbols(*image_);
    std::string why = "its file is gone, or has been replaced";
    if (image_->file().size() > 0 && image_->file().IsUnchangedAtItsPath()) {
      const std::optional<Error>& failure = module_.emplace(image_->loaded()).failure();
      if (!failure) return;
      why = failure->message;
    }
    problems_.insert("names or lines were lost in " + path_ + ", because " + why);
  }

  std::string FunctionName(uint64_t file_address) const override {
    const auto address = static_cast<Rva>(file_address);
    if (std::optional<std::string> name = FindName(address)) return std::move(*name);
    return std::string(FileName(path_)) + '+' + ToHex(Raw(EntryOf(address).value_or(address)));
  }

  std::vector<SourceFrame> Describe(uint64_t file_address) override {
    std::vector<SourceFrame> frames(1);
    // Where it has no symbol, DbgHelp may give the last line of another function.
    if (module_ && FindName(static_cast<Rva>(file_address)))
      frames = module_->FramesAt(static_cast<Rva>(file_address));
    for (SourceFrame& frame : frames) frame.function.name = DisplayName(frame.function.name);
    frames[0].function.name = FunctionName(file_address);
    return frames;
  }

  Extent FunctionAround(uint64_t file_address) const override {
    if (code() == nullptr) return {file_address};
    const auto [range, is_function] = code()->ExtentAround(static_cast<Rva>(file_address));
    return is_function ? Extent{Raw(range.begin), range.size()} : Extent{file_address};
  }

  std::optional<uint64_t> FileOffsetOf(uint64_t file_address) const override {
    const std::optional<PeHeaders> headers =
        image_ != nullptr ? PeHeaders::Read(image_->file(), Address()) : std::nullopt;
    if (!headers) return std::nullopt;
    for (const IMAGE_SECTION_HEADER& section : headers->sections()) {
      if (const uint64_t into = file_address - section.VirtualAddress; into < section.SizeOfRawData)
        return section.PointerToRawData + into;
    }
    return std::nullopt;
  }

  const std::set<std::string>& problems() const override { return problems_; }

 private:
  const PeCode* code() const { return image_ != nullptr ? image_->code() : nullptr; }

  std::optional<Rva> EntryOf(Rva address) const {
    return code() != nullptr ? code()->EntryOf(address) : std::nullopt;
  }

  // The nearest symbol may be far away, and another function's. The function table shows whether it
  // is. A COFF symbol comes first, since it has the scope and the parameters that DWARF's name
  // lacks.
  std::optional<std::string> FindName(Rva address) const {
    if (code() == nullptr) return std::nullopt;
    const std::optional<Rva> entry = EntryOf(address);
    const Rva wanted = entry.value_or(address);
    const auto begins_it = [&](Rva start) {
      return entry ? start == *entry : IsInLeafAt(start, address);
    };

    const OwnSymbols::Symbol* own = own_symbols_.Before(wanted);
    const bool has_own = own != nullptr && begins_it(own->start);
    const auto helped = module_ ? module_->SymbolBefore(wanted) : std::nullopt;
    const bool has_helped =
        helped && (wanted - helped->start < helped->size || begins_it(helped->start));
    const bool prefers_own =
        has_own && (!has_helped || (own->start >= helped->start && !own->name.starts_with('?')));
    if (prefers_own) return DisplayName(own->name);
    return has_helped ? std::optional(DisplayName(helped->name)) : std::nullopt;
  }

  // A leaf is not in the table, so nothing says where it ends. It is taken to be short.
  bool IsInLeafAt(Rva start, Rva address) const {
    constexpr size_t kLongestLeaf = 256;
    return start >= code()->ExtentAround(address).range.begin && address - start < kLongestLeaf;
  }

  const std::string path_;
  const std::shared_ptr<const PeImage> image_;  // It may be null.
  OwnSymbols own_symbols_;
  std::optional<DbgHelpModule> module_;
  std::set<std::string> problems_;
};

}  // namespace

std::unique_ptr<Symbols> OpenSymbols(std::string path, std::shared_ptr<const Image> image) {
  return std::make_unique<Symbolizer>(std::move(path),
                                      std::static_pointer_cast<const PeImage>(std::move(image)));
}

}  // namespace vmp::internal
