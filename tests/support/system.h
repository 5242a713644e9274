// What a test that runs on every system has to know of this one.
#pragma once

#include <string>

#include "codemap/address.h"

namespace vmp::test {

// As parts of a StackText: the main thread's first function, and the library in which other threads
// begin.
extern const std::string kRootOfMainThread;
extern const std::string kLibraryAtRootOfThread;

// Part of the error from sampling malloc in a program that has no hooks.
extern const std::string kWhyMallocIsUnwatched;

// Makes a read of the pages fault.
void Forbid(AddressRange pages);

}  // namespace vmp::test
