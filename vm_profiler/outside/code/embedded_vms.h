#pragma once

#include <list>
#include <set>

#include "vm_profiler/link/descriptor.h"
#include "vm_profiler/outside/code/remote_code_map.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// The copies of the library in another process, as their descriptors show them. One thread at a
// time.
class EmbeddedVms {
 public:
  EmbeddedVms(Target& target, CodeMap& map) : target_(target), map_(map) {}

  // Looks for descriptors in new images, and reads them again. Passes `complain` a sentence for
  // each that is of no use.
  void Refresh(const std::function<void(std::string)>& complain);
  // Whether a VM has begun to use the library, or there is no telling that it has not.
  bool is_any_in_use() const;

  // Returns the address of each copy's PublishedChains, if it has any chains.
  std::vector<Address> ChainTables() const;
  // Returns the address of a thread's ThreadStacks, or zero if it has none.
  Address StacksOfThread(Address thread_pointer) const;
  // As in RemoteCodeMap, for each copy's map.
  void ForgetWhatHasChanged();
  bool Fetch(Address address);

 private:
  struct Copy {
    Address address;
    std::string path;
    std::optional<Descriptor> descriptor;  // None until it has been read.
    std::optional<RemoteCodeMap> code_map;
  };

  Target& target_;
  CodeMap& map_;
  std::optional<LoaderCounts> seen_;
  std::set<std::pair<Address, std::string>> searched_images_;
  std::list<Copy> copies_;
};

}  // namespace vmp::internal
