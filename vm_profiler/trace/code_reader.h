#pragma once

#include <array>

#include "codemap/machine/instruction_decoder.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// Reads a process's code, and keeps the pages, since each read is a system call. It is
// async-signal-safe if `process` is. One thread at a time.
class CodeReader {
 public:
  explicit CodeReader(const MemoryReader& process) : process_(process) {}

  // Has each page read again when it is next needed. A page that is gone by then stays as it was,
  // for the sake of samples from just before the code was freed or the process ended.
  void Expire() { ++generation_; }
  uint64_t generation() const { return generation_; }

  // Returns how many bytes at the start of `to` it could fill.
  size_t Read(Address from, std::span<uint8_t> to);
  // Returns none for bytes that no program would run.
  std::optional<machine::FullInstruction> Decode(Address address);
  std::optional<machine::FullInstruction> CallBefore(Address return_address);
  // Whether the first few instructions make sense. Data seldom does, since it has runs of zeros.
  bool LooksLikeCode(Address address);
  // Reads a word of data, which is not kept.
  std::optional<Address> ReadWord(Address address) const {
    return ReadValue<Address>(process_, address);
  }

 private:
  struct Page {
    Address start;
    uint64_t read_in = 0;  // A generation.
    bool has_bytes = false;
  };
  using Bytes = std::array<uint8_t, kSmallestPageSize>;
  static constexpr size_t kPageCount = 509;  // A prime, since JITs align their arenas.

  const Bytes* Fetch(Address start);

  const MemoryReader& process_;
  uint64_t generation_ = 1;
  std::array<Page, kPageCount> pages_;
  std::array<Bytes, kPageCount> bytes_;  // Not initialized, so that unused ones take no memory.
};

}  // namespace vmp::internal
