#pragma once

#include <map>

#include "vm_profiler/discover/listing.h"
#include "vm_profiler/discover/nameless_code.h"

namespace vmp::internal {

// Everything that a process's JITs have listed, and when. No listing says when code is freed, and
// many are written late, so this keeps every owner that an address has had. One thread at a time.
class CodeOwners {
 public:
  struct Owner {
    AddressRange range;
    ListedCode::Source source{};
    nanoseconds came_after{};
    nanoseconds came_by{};
    uint64_t serial = 0;  // Its place in the order of listing.
    // For the name and the lines. Its range is where the code first was.
    std::shared_ptr<const Region> region;
  };

  void Add(ListedCode code);
  // For the child of a fork.
  void InheritFrom(const CodeOwners& parent, ListedCode::Source source);
  bool empty() const { return count_ == 0; }

  // Returns all that have had the address, in order of listing. They last until the next change.
  std::vector<const Owner*> AllAt(Address address) const;
  // Picks the one of those whose code ran at a place and a time. Returns null if there is none, or
  // if it could be either of two.
  static const Owner* Choose(std::span<const Owner* const> owners, const NamelessCode::Place& place,
                             nanoseconds time);
  // Drops the owners that had lost their first byte to another by then.
  void ForgetReplaced(nanoseconds time);

 private:
  void Insert(Owner owner);

  // By the number of bits in their size, so that a search need go back only so far in each.
  std::array<std::multimap<Address, Owner>, 33> by_size_;
  uint64_t count_ = 0;
};

}  // namespace vmp::internal
