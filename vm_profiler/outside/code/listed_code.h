#pragma once

#include "vm_profiler/discover/listing_files.h"
#include "vm_profiler/outside/code/announced_code.h"
#include "vm_profiler/outside/code/code_owners.h"
#include "vm_profiler/outside/code/gdb_jit.h"

namespace vmp::internal {

// Gathers what another process's JITs say of their code through the standard interfaces. Names go
// to a CodeOwners, to be given out when the profile is written. Unwind data goes on to an
// AnnouncedCode. One thread at a time.
class ListedCodeOfProcess {
 public:
  ListedCodeOfProcess(Target& target, AnnouncedCode& announced)
      : target_(target), announced_(announced) {}

  // For the child of a fork.
  void InheritFrom(const ListedCodeOfProcess& parent, nanoseconds forked_at);
  void Add(ListedCode code);
  // Reads what is new, which may be slow. Looking for a debugger's list means reading symbol
  // tables, so that waits until the process `has_generated_code`.
  void Read(bool has_generated_code);

  CodeOwners& owners() { return owners_; }

 private:
  bool HasJitdump() const;
  void AddObject(JitObject object, nanoseconds came_after);
  void AddUnwindData(AddressRange code, Address address, std::span<const uint8_t> eh_frame);

  Target& target_;
  AnnouncedCode& announced_;
  CodeOwners owners_;
  ListingFiles files_{target_, [this](ListedCode code) { Add(std::move(code)); }};
  GdbJitObjects objects_{target_};
  std::vector<Ancestor> ancestors_;
  bool has_read_ = false;
  nanoseconds objects_read_at_{};
  // By the start of its code: the code's end, and what `announced_` knows the data by.
  std::map<Address, std::pair<Address, Address>> unwind_data_;
};

}  // namespace vmp::internal
