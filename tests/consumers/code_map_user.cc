// The smallest user of //codemap. It prints the name under which it registered some code.
#include <cstdio>

#include "codemap/code_map.h"

int main() {
  vmp::CodeMap map;
  const auto id = map.Add({.range = {vmp::Address(0x1000), 16}, .function = {"fib", "app.js", 3}});
  if (!id.ok()) return 1;
  const auto description = map.Describe({id.value()});
  if (!description) return 1;
  std::puts(description->frames.front().function.name.c_str());
}
