#pragma once

#include <map>
#include <string>

#include "jit_test_vm/runtime/options.h"

namespace jit_test_vm::test {

// What the script prints, followed by its error if it fails. Its file is "t.vm".
std::string Output(std::string_view source, VmOptions options = {});

// Each way of using the tiers, by name. "eager" reaches them all within a few calls.
const std::map<std::string, VmOptions>& Configurations();

// By file name.
std::map<std::string, std::string> Examples();

// A program that ends, and uses every kind of call in every tier. Some end in an error.
std::string RandomProgram(unsigned seed);
VmOptions RandomOptions(unsigned seed);

// "p0, p1, p2"
std::string NameList(const std::string& prefix, int count);

}  // namespace jit_test_vm::test
