// What the profiler needs of a program or a library. The folder for the system's file format
// defines the functions.
#pragma once

#include <memory>
#include <string_view>

#include "codemap/internal/pending_rules.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

inline std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// An image as it was loaded, and the source of its unwind rules, by offset in `loaded().code`. It
// is immutable, and stays good after the image is unloaded or its file deleted.
class Image : public RuleSource {
 public:
  const LoadedImage& loaded() const { return loaded_; }
  // Empty if the file was gone, or had been replaced by another build.
  const HeldFile& file() const { return *loaded_.file; }
  // The address that the file, and tools such as addr2line, use for a place in the code.
  uint64_t FileAddress(CodeOffset offset) const {
    return loaded_.code.start + Raw(offset) - loaded_.bias;
  }
  // Whether the code is in a function that is marked VMP_OWN_WORK.
  bool IsOwnWork(CodeOffset offset) const {
    return own_work_.Contains(loaded_.code.start + Raw(offset));
  }

  virtual UnwindTable ImportAllRules() const = 0;

 protected:
  explicit Image(LoadedImage loaded) : loaded_(std::move(loaded)) {}

  AddressRange own_work_;

 private:
  LoadedImage loaded_;
};

// Takes hold of an image's file and unwind data, but imports no function's rules.
std::shared_ptr<const Image> OpenImage(Target& target, LoadedImage loaded);

// The same for an image that some process has loaded, of which only the path is known. Its file is
// empty if that is gone, or has another build id. Hold no lock.
std::shared_ptr<const Image> OpenImageFile(const std::string& path,
                                           const std::vector<uint8_t>& build_id);

// Returns an empty range if the image, whose `file` must be set, has no such section.
AddressRange FindSectionInMemory(const LoadedImage& image, std::string_view name);
// The same for the address of a symbol that it defines. This reads all of its symbols.
enum class SymbolKind : uint8_t { kVariable, kFunction };
std::optional<Address> FindSymbolInMemory(const LoadedImage& image, std::string_view name,
                                          SymbolKind kind = SymbolKind::kVariable);

}  // namespace vmp::internal
