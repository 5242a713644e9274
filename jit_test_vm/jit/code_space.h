#pragma once

#include <list>
#include <memory>
#include <vector>

#include "codemap/region.h"
#include "jit_test_vm/runtime/options.h"
#include "jit_test_vm/runtime/pages.h"

namespace jit_test_vm {

struct EmittedCode {
  std::vector<uint8_t> bytes;
  vmp::Region region;
  std::vector<SequenceStart> sequences;
};

struct Code {
  vmp::AddressRange range;
  vmp::RegionId region = vmp::RegionId::kNone;
  // The generated code counts its own frames here. Code that has a frame on any stack is neither
  // freed nor moved.
  int64_t activations = 0;
  bool discarded = false;
  // The variable through which it is called, if any. That is updated when the code moves.
  vmp::Address* entry = nullptr;
};

// Executable memory, and the one place that tells the profiler where code is.
class CodeSpace {
 public:
  struct Counts {
    size_t freed = 0;
    size_t moved = 0;
  };

  explicit CodeSpace(const VmOptions& options) : options_(options) {}
  CodeSpace(const CodeSpace&) = delete;
  CodeSpace& operator=(const CodeSpace&) = delete;
  ~CodeSpace();

  // Puts the code in the lowest gap that fits it.
  vmp::Result<Code*> Install(std::unique_ptr<Code> code, EmittedCode emitted);
  // Frees discarded code, and slides other code down into the gaps.
  void Compact();

  Counts counts() const { return counts_; }
  // The distance from the start of the space to the end of the highest code.
  size_t used_bytes() const { return code_.back()->range.end() - pages_.range().start; }

 private:
  static bool Write(vmp::AddressRange to, const void* bytes);

  const VmOptions& options_;
  Pages pages_;
  std::list<std::unique_ptr<Code>> code_;  // By address.
  Counts counts_;
};

}  // namespace jit_test_vm
