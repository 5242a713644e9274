// The places that a walk can read a thread's stack and records from. The walker takes one as a
// template parameter, so that a walk in place pays nothing for the others. Each has:
//
//   bool Load(Address, std::span<uintptr_t> words)   fails if the memory is not to be had
//   bool ran_out() const                             whether a load has gone outside a copy
//
// Everything here is async-signal-safe.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

#include "codemap/address.h"
#include "vm_profiler/os/readable.h"

namespace vmp::internal {

// This process's own memory. Any address may be stale or junk, even one within a stack's bounds, so
// the kernel is asked about each page before it is first read. The answers hold only while the
// walked thread stays stopped, so one of these serves for one walk.
class LocalMemory {
 public:
  // `readable` spares a question about memory that the caller was given a reference to.
  explicit LocalMemory(AddressRange readable = {})
      : recent_(PageAround(Address::Of(this))), older_(readable) {}

  // Whether the range is known to be readable, without asking the kernel.
  bool Knows(AddressRange range) const { return Covers(recent_, range) || Covers(older_, range); }
  [[gnu::always_inline]] bool CanRead(AddressRange range) {
    if (Covers(recent_, range)) [[likely]]
      return true;
    return LookUp(range);
  }

  [[gnu::always_inline]] bool Load(Address address, std::span<uintptr_t> words) {
    if (!CanRead({address, words.size_bytes()})) return false;
#pragma GCC unroll 8
    for (size_t i = 0; i < words.size(); ++i) {
      const uintptr_t word = WordAt(address + i * kWordSize);
      std::memcpy(&words[i], &word, sizeof word);
    }
    return true;
  }
  // Like Load, for any number of bytes.
  bool LoadBytes(Address address, std::span<char> bytes);
  static constexpr bool ran_out() { return false; }

  // Reads a word that is known to be readable. The sanitizers would object to some of these reads:
  // of padding between locals, and of the stack of a thread that was stopped by means that they
  // cannot see.
  __attribute__((no_sanitize("address", "thread"))) static uintptr_t WordAt(Address address) {
    using MaybeUnaligned [[gnu::aligned(1), gnu::may_alias]] = uintptr_t;
    return *reinterpret_cast<const volatile MaybeUnaligned*>(address.value());
  }

 private:
  static AddressRange PageAround(Address address) {
    return {address - address.value() % kSmallestPageSize, kSmallestPageSize};
  }
  static bool Covers(AddressRange known, AddressRange range) {
    const size_t offset = range.start - known.start;
    return offset < known.size && range.size <= known.size - offset;
  }
  bool LookUp(AddressRange range);

  // Two runs of readable memory, since a walk alternates between a stack and its records.
  AddressRange recent_;
  AddressRange older_;
};

// Pieces of memory that were copied earlier: the top of a stack, and any number of other segments.
class CopiedMemory {
 public:
  // In `segments`, each of these is followed by the bytes that were in that range.
  using SegmentHeader = AddressRange;

  CopiedMemory(Address stack_start, std::span<const uint8_t> stack,
               std::span<const uint8_t> segments)
      : stack_start_(stack_start), stack_(stack), segments_(segments) {}

  bool Load(Address address, std::span<uintptr_t> words) {
    if (!CopyFrom(stack_start_, stack_, address, words)) return LoadFromSegments(address, words);
    stack_bytes_used_ = std::max(stack_bytes_used_, address - stack_start_ + words.size_bytes());
    return true;
  }
  bool ran_out() const { return ran_out_; }
  // How much of `stack`, from its start, has been needed so far.
  size_t stack_bytes_used() const { return stack_bytes_used_; }

 private:
  static bool CopyFrom(Address start, std::span<const uint8_t> bytes, Address address,
                       std::span<uintptr_t> words) {
    const size_t offset = address - start;
    if (offset > bytes.size() || bytes.size() - offset < words.size_bytes()) return false;
    std::memcpy(words.data(), &bytes[offset], words.size_bytes());
    return true;
  }
  bool LoadFromSegments(Address address, std::span<uintptr_t> words);

  Address stack_start_;
  std::span<const uint8_t> stack_;
  std::span<const uint8_t> segments_;
  // A walk goes through stack slots in order, and through records in order. So each search begins
  // at the segment where the last one of its kind ended.
  size_t last_segment_of_slot_ = 0;
  size_t last_segment_of_record_ = 0;
  size_t stack_bytes_used_ = 0;
  bool ran_out_ = false;
};

// Reads the memory of some process, and fails rather than fault.
class MemoryReader {
 public:
  virtual ~MemoryReader() = default;
  virtual bool Read(Address from, std::span<uint8_t> to) const = 0;
};

// Reads memory of this process that may not be there, but that nothing can unmap meanwhile.
class SteadyMemory final : public MemoryReader {
 public:
  bool Read(Address from, std::span<uint8_t> to) const override {
    return LocalMemory().LoadBytes(from, {reinterpret_cast<char*>(to.data()), to.size()});
  }
};

template <typename Value>
std::optional<Value> ReadValue(const MemoryReader& memory, Address address) {
  Value value{};
  if (!memory.Read(address, {reinterpret_cast<uint8_t*>(&value), sizeof value}))
    return std::nullopt;
  return value;
}

// The memory of another process, whose thread is stopped. Each read is a system call, so this keeps
// the last block of stack that it read. It is async-signal-safe only if its reader is.
class RemoteMemory {
 public:
  explicit RemoteMemory(const MemoryReader& process) : process_(process) {}

  bool Load(Address address, std::span<uintptr_t> words);
  static constexpr bool ran_out() { return false; }

 private:
  // A block is either all mapped or not at all.
  static constexpr size_t kBlockSize = kSmallestPageSize;

  const MemoryReader& process_;
  std::optional<Address> block_start_;
  std::array<uint8_t, kBlockSize> block_{};
};

// Reads a structure that is a whole number of words. Each kind of memory stores with memcpy, so the
// words may really be of any type. Filling the value in place spares a walk a stall at each record.
template <typename Value>
[[gnu::always_inline]] inline bool LoadInto(auto& memory, Address address, Value& value) {
  static_assert(std::is_trivially_copyable_v<Value> && sizeof(Value) % kWordSize == 0);
  return memory.Load(address, {reinterpret_cast<uintptr_t*>(&value), sizeof value / kWordSize});
}

}  // namespace vmp::internal
