// Keeps the resource limits that `vmp` inherited from ending it without a word.
#pragma once

#include <exception>
#include <string>

#include "codemap/result.h"

namespace vmp::cli {

// Sets some memory aside, which is given back when an allocation fails on any thread. It also makes
// an exception that nothing catches print its cause and exit. It fails if a limit leaves too little
// to begin. Call it once, with one thread.
Status PrepareForLimits();

// Names the limit that `vmp` is about to reach, while there is still enough left to save the
// profile. It is empty if there is none.
std::string LimitInSight();

// A sentence for the user, which names the limit if one was the cause.
std::string Explain(const std::exception& error);

}  // namespace vmp::cli
