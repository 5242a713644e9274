// Everything here is async-signal-safe, except where noted.
#pragma once

#include <optional>
#include <string_view>

#include "codemap/pdata/format.h"
#include "codemap/unwind_rule.h"
#include "vm_profiler/target/pe_headers_windows.h"

namespace vmp::internal {

using pdata::Rva;

// The code, function table and exports of a program or a DLL. Its bytes are not trusted.
class PeCode final : public pdata::ImageBytes {
 public:
  enum class Layout : uint8_t { kFile, kLoaded };

  // `bytes` must outlast this.
  PeCode(const PeHeaders& headers, std::span<const uint8_t> bytes, Layout layout);

  bool Read(Rva from, std::span<uint8_t> to) const override;

  // Empty unless all of it lies in one section.
  std::span<const uint8_t> View(Rva from, size_t size) const;

  // A function, or what lies between two.
  struct Extent {
    pdata::RuntimeFunction range;
    bool is_function = false;
  };
  Extent ExtentAround(Rva address) const;

  // Where the function that holds the address is entered. None if the table has no such function.
  std::optional<Rva> EntryOf(Rva address) const;

  // Whether it is one of the functions in which the system begins a thread or a fiber.
  bool IsRoot(const Extent& extent) const;

  std::optional<UnwindRule> ReadRule(Rva address) const;

  // The name under which the code at `entry` is exported, or nothing.
  std::string_view ExportAt(Rva entry) const;

  // This one allocates.
  std::vector<std::pair<Rva, std::string_view>> Exports() const;

 private:
  template <typename Element>
  std::span<const Element> ArrayAt(uint32_t at, size_t count) const;
  std::string_view TextAt(uint32_t at) const;
  void ForEachExport(const auto& visit) const;
  UnwindRule RuleBetweenFunctions(Rva address) const;

  PeHeaders headers_;
  std::span<const uint8_t> bytes_;
  Layout layout_;
  std::span<const pdata::RuntimeFunction> functions_;
  std::array<Rva, 3> roots_{};  // Zeros, except in ntdll.dll.
};

}  // namespace vmp::internal
