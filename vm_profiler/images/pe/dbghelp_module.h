#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codemap/pdata/format.h"
#include "codemap/region.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// One image's symbols, in a DbgHelp session of its own, which leaves any session of the host's
// alone. Any thread may call it, but no signal handler.
class DbgHelpModule {
 public:
  struct Symbol {
    pdata::Rva start{};
    size_t size = 0;  // Zero for an export, or a label.
    std::string name;
  };

  explicit DbgHelpModule(const LoadedImage& image);
  DbgHelpModule(const DbgHelpModule&) = delete;
  DbgHelpModule& operator=(const DbgHelpModule&) = delete;
  ~DbgHelpModule();

  // Why the symbols could not be loaded, if so.
  const std::optional<Error>& failure() const { return failure_; }

  // The nearest symbol at or below the address, which may be another function's.
  std::optional<Symbol> SymbolBefore(pdata::Rva address) const;

  // The function at the address and then those inlined into it. The first has no name.
  std::vector<SourceFrame> FramesAt(pdata::Rva address) const;

 private:
  void* session() const { return const_cast<DbgHelpModule*>(this); }

  bool has_session_ = false;
  std::optional<Error> failure_;
};

}  // namespace vmp::internal
