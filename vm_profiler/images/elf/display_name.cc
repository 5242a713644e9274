#include "vm_profiler/images/elf/display_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

// Without this, libiberty declares a basename that conflicts with the C library's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace vmp::internal {

std::string DisplayName(std::string_view symbol) {
  using MallocText = std::unique_ptr<char, decltype(&std::free)>;
  std::string name(WithoutSuffixes(symbol));
  if (!IsMangled(name)) return name;

  // Rust's older scheme is valid C++ mangling too, so Rust is tried first.
  if (const MallocText rust(rust_demangle(name.c_str(), DMGL_NO_OPTS), &std::free); rust)
    return rust.get();
  const std::string mangled = name.substr(0, name.find('.'));
  const MallocText cxx(abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  return cxx ? cxx.get() : name;
}

}  // namespace vmp::internal
