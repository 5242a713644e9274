// Finds the rules and names of native code for a crash handler. It trusts neither the heap nor the
// dynamic loader, and reads only the kernel's list of mappings and the images in it. Everything
// here is async-signal-safe.
#pragma once

#include <string_view>

#include "codemap/internal/pending_rules.h"

namespace vmp::internal {

class MappedImage {
 public:
  virtual std::string_view path() const = 0;
  virtual AddressRange code() const = 0;
  virtual uint64_t FileAddress(Address address) const = 0;

  virtual bool ReadRule(Address address, LooseRule& out) const = 0;
  // Returns the mangled name of the function at the address, or nothing if it has no symbol.
  virtual std::string_view FindSymbol(Address address) = 0;

 protected:
  ~MappedImage() = default;
};

class MappedImages {
 public:
  // Returns null if no image has code there. The result is good until the next call.
  virtual MappedImage* Find(Address address) = 0;
  // Whether the list of mappings shows that no code can run at the address.
  virtual bool IsNotExecutable(Address address) = 0;
  // Whether a call of Find was unable to read the list of mappings.
  virtual bool is_blind() const = 0;

 protected:
  ~MappedImages() = default;
};

// Calls `use` with this process's images. They take far more stack than a signal stack has.
void WithMappedImages(void (*use)(MappedImages&, void* argument), void* argument);

}  // namespace vmp::internal
