// Walks through code and a stack that the input gives, with nothing but a tracer.
#pragma once

#include "tests/fuzz/targets.h"

namespace vmp::fuzz {

bool TraceCode(Bytes bytes);
std::string TracerSeed();

}  // namespace vmp::fuzz
