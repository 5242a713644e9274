#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codemap/region.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {

// Names the code of one image. One thread at a time.
class Symbols {
 public:
  virtual ~Symbols() = default;

  // Returns the demangled name. A function with no symbol is "module+0xoffset", by the offset of
  // its start if the unwind data tells where that is.
  virtual std::string FunctionName(uint64_t file_address) const = 0;
  // Returns that function and then those inlined into it, with files and lines where they are
  // known.
  virtual std::vector<SourceFrame> Describe(uint64_t file_address) = 0;
  struct Extent {
    uint64_t file_address = 0;
    uint64_t size = 0;  // Zero if its end is not known.
  };
  // Begins at the address itself if the function's start is not known.
  virtual Extent FunctionAround(uint64_t file_address) const = 0;
  // Where the code at the address is in the image's file. None if there is no file.
  virtual std::optional<uint64_t> FileOffsetOf(uint64_t file_address) const = 0;
  // A sentence for each thing that it has needed so far, and could not read.
  virtual const std::set<std::string>& problems() const = 0;
};

// Reads the symbols from the image's file, or from a separate debug file on this machine. It keeps
// a copy, so nothing that happens to the files afterwards matters. With no `image`, it has only
// the path to name code by. The folder for the system's file format defines this.
std::unique_ptr<Symbols> OpenSymbols(std::string path, std::shared_ptr<const Image> image);

}  // namespace vmp::internal
