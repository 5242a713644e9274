// Finds the rules and names of native code for a crash handler. It trusts neither the heap nor the
// dynamic loader, and reads only the kernel's list of mappings and the files in it. Everything here
// is async-signal-safe.
#pragma once

#include <array>
#include <climits>
#include <optional>
#include <string_view>

#include "codemap/eh_frame/indexed_eh_frame.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

class MappedImage {
 public:
  // `header` is where the start of its file is mapped, and `file_offset` is that of `address`.
  // Returns false unless it is an ELF file that has code there.
  bool Open(std::string_view path, AddressRange header, Address address, uint64_t file_offset);

  std::string_view path() const { return path_.data(); }
  AddressRange code() const { return code_; }
  uint64_t FileAddress(Address address) const { return address - bias_; }

  bool ReadRule(Address address, LooseRule& out) const;
  // Returns the mangled name of the function at the address, or nothing if it has no symbol.
  std::string_view FindSymbol(Address address);

 private:
  std::span<const uint8_t> File();

  std::array<char, PATH_MAX> path_;  // It ends in NUL.
  AddressRange header_;
  Address bias_;
  AddressRange code_;
  std::optional<IndexedEhFrame> eh_frame_;
  std::optional<Mapping> file_;  // None until a symbol is needed.
};

// It is far too large for a signal stack.
class MappedImages {
 public:
  // Returns null if no image has code there. The result is good until the next call.
  MappedImage* Find(Address address);
  // Whether the list of mappings shows that no code can run at the address.
  bool IsNotExecutable(Address address);
  // Whether a call of Find was unable to read the list of mappings.
  bool is_blind() const { return is_blind_; }

 private:
  // One mapping that was looked up. Deep recursion then does not read the list for each frame.
  struct Known {
    AddressRange mapping;
    bool is_executable = false;
    bool is_image = false;
    MappedImage image;
  };

  Known& KnownAt(Address address);
  void LookUp(Address address, Known& out);

  std::array<Known, 32> known_;
  size_t next_to_replace_ = 0;
  bool is_blind_ = false;
  std::array<char, PATH_MAX + 128> line_;
};

}  // namespace vmp::internal
