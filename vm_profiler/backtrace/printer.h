#pragma once

#include <string_view>

#include "codemap/internal/source_map.h"
#include "vm_profiler/backtrace/own_walk.h"

namespace vmp::internal {

// Turns a walk into lines of text. It is async-signal-safe if its subclass is.
class BacktracePrinter {
 public:
  explicit BacktracePrinter(const BacktraceCode& code) : code_(code) {}

  void Print(const OwnWalk& walk);

 protected:
  // One line. Each part is left out if it is empty or zero.
  struct Line {
    std::string_view name;
    std::string_view file;
    uint32_t line = 0;
    std::string_view tier;
    std::string_view module;
    std::optional<uint64_t> address;  // In the module's file, if there is a module.
  };

  ~BacktracePrinter() = default;

  void PrintLine(const Line& line);
  void PrintNote(std::string_view note);

 private:
  virtual void Write(std::string_view text) = 0;
  // Prints a line for each function at the address, the innermost first. Returns false if no
  // program or library has code there.
  virtual bool PrintNativeFrame(Address address, const Match& match) = 0;

  void PrintFrame(const Frame& frame);
  void PrintRegionFrame(const Match& match);
  void PrintChainedFrame(RegionId place);
  void WriteName(std::string_view name);
  void WriteNumber(uint64_t number, int base);

  const BacktraceCode& code_;
  size_t next_number_ = 0;
};

}  // namespace vmp::internal
