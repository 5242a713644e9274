#pragma once

#include <map>
#include <set>

#include "vm_profiler/images/jit_object.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Reads the object files that a process's JITs keep for debuggers, on the list that
// __jit_debug_descriptor heads. A debugger learns of each by a breakpoint. This polls instead, so
// it puts nothing in the process, and misses an object that comes and goes between two calls. One
// thread at a time.
class GdbJitObjects {
 public:
  explicit GdbJitObjects(Target& target) : target_(target) {}

  // Calls `take` with each object that has been added since the last call.
  void Read(const std::function<void(JitObject)>& take);

 private:
  struct Descriptor {
    bool operator==(const Descriptor&) const = default;

    uint32_t version = 0;
    uint32_t action = 0;
    Address relevant_entry;
    Address first_entry;
  };
  struct Entry {
    Address next;
    Address previous;
    AddressRange object;
  };
  struct List {
    Address address;  // Of its descriptor.
    Descriptor last_seen;
    // A new entry may be given the memory of one that was removed, so each has its object's hash.
    std::map<Address, size_t> entries;
  };

  void FindLists();
  void ReadList(List& list, const std::function<void(JitObject)>& take);

  Target& target_;
  std::optional<LoaderCounts> seen_;
  std::set<std::pair<Address, std::string>> searched_images_;
  std::vector<List> lists_;
};

}  // namespace vmp::internal
