// Everything here is async-signal-safe.
#pragma once

#include <array>

#include "vm_profiler/backtrace/printer.h"

namespace vmp::internal {

// Writes each line as soon as it is whole, so that a second crash loses none of the earlier ones.
// Demangling a long name takes some hundreds of KiB of stack.
class CrashPrinter final : public BacktracePrinter {
 public:
  CrashPrinter(const BacktraceCode& code, MappedImages& images, int descriptor)
      : BacktracePrinter(code), images_(images), descriptor_(descriptor) {}

  using BacktracePrinter::PrintNote;

 private:
  // Drops what does not fit.
  struct Text {
    void Append(std::string_view more) { size += more.copy(&bytes[size], bytes.size() - 1 - size); }
    std::string_view view() const { return {bytes.data(), size}; }

    std::array<char, 4096> bytes{};  // There is always a NUL at or after `size`.
    size_t size = 0;
  };

  static Text Demangle(std::string_view symbol);

  void Write(std::string_view text) override;
  bool PrintNativeFrame(Address address, const Match& match) override;

  MappedImages& images_;
  const int descriptor_;
  Text unwritten_;
};

}  // namespace vmp::internal
