// For clang-tidy. In C++20, Clang rejects LLVM 14's JSON.h, which arrives through ScopedPrinter.h.
#pragma once

#define LLVM_SUPPORT_SCOPEDPRINTER_H

namespace llvm {
class ScopedPrinter;
template <typename T>
struct EnumEntry {
  const char* AltName;
  T Value;
};
}  // namespace llvm
