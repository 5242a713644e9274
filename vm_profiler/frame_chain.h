// Lets the walker read the frames that an interpreter already keeps, so that calls, returns and
// resumes cost the VM nothing. docs/interpreters.md is the guide, and defines the expressions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codemap/result.h"

namespace vmp {

// Each string is an expression, in a small language like C's, in which `[address]` loads a word.
// They are evaluated while the thread is stopped, perhaps by another process, and every load is
// checked. Only `head`, `next`, `function`, `stack_address` and `name` are required.
struct FrameChain {
  // A name for the expressions to use, such as a member's offset or a global's address.
  struct Constant {
    std::string name;
    uint64_t value = 0;
  };
  std::vector<Constant> constants;

  // The thread's newest frame, or zero if it has none. The value becomes `frame`.
  std::string head;
  // The caller of `frame`, or zero at the end of the chain.
  std::string next;
  // Any value that tells the function of `frame` from others, or zero for a frame that is not to
  // show. The value becomes `function`.
  std::string function;
  // Any value that tells places in the function apart. The value becomes `position`.
  std::string position;
  // An address in the machine frame that runs `frame`, or zero if that also runs its caller.
  std::string stack_address;

  // These are evaluated only when a sample first meets a function at a position. The first two
  // give their results through `text`.
  std::string name;
  std::string file;
  std::string first_line;
  std::string line;

  // A function is described again if the value or the text of this changes, as when its address is
  // reused. By default it is the name, the file and the first line.
  std::string identity;
};

// Adds the chain's frames to every later walk of this process's threads. A process may have eight
// chains, and adding one again changes nothing. An error names the expression and the place in it.
// Any thread may call this, but no signal handler.
Status AddFrameChain(const FrameChain& chain);

}  // namespace vmp
