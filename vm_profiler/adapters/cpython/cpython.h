// Describes the frames of CPython 3.11 to 3.14, in this process or in another.
#pragma once

#include <span>
#include <string_view>

#include "codemap/address.h"
#include "vm_profiler/frame_chain.h"

namespace vmp::cpython_adapter {

// The program or library that holds the interpreter has a section of this name.
inline constexpr std::string_view kSection = ".PyRuntime";

class Process {
 public:
  // Returns the address of a variable of CPython or of the C library, or zero.
  virtual Address Find(const char* symbol) = 0;
  virtual bool Read(Address from, std::span<char> to) = 0;

 protected:
  ~Process() = default;
};

// It reads only constants, so the interpreter need not have started. The error is kSystem if memory
// could not be read. Any other is a sentence for the user.
Result<FrameChain> DescribeFrames(Process& process);

}  // namespace vmp::cpython_adapter
