#include <algorithm>

#include "vm_profiler/backtrace/crash_printer.h"
#include "vm_profiler/images/symbol_names.h"

// Without this, libiberty declares a basename that conflicts with the C library's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace vmp::internal {
namespace {

// The Rust demangler calls malloc for an identifier that is not ASCII. In the newer scheme, each of
// those begins with a "u" and its length.
bool MayHavePunycode(std::string_view symbol) {
  const auto is_start = [](char first, char next) {
    return first == 'u' && next >= '0' && next <= '9';
  };
  return symbol.starts_with("_R") && std::ranges::adjacent_find(symbol, is_start) != symbol.end();
}

}  // namespace

// These are libiberty's demanglers that write through a callback, and keep their state on the
// stack.
CrashPrinter::Text CrashPrinter::Demangle(std::string_view symbol) {
  Text mangled;
  mangled.Append(WithoutSuffixes(symbol));
  if (!IsMangled(symbol) || MayHavePunycode(symbol)) return mangled;
  const auto append = [](const char* part, size_t size, void* text) {
    static_cast<Text*>(text)->Append({part, size});
  };
  // Rust's older scheme is valid C++ mangling too, so Rust is tried first.
  if (Text rust; rust_demangle_callback(mangled.bytes.data(), DMGL_NO_OPTS, append, &rust) != 0)
    return rust;
  if (Text cxx; cplus_demangle_v3_callback(mangled.bytes.data(), DMGL_PARAMS, append, &cxx) != 0)
    return cxx;
  return mangled;
}

}  // namespace vmp::internal
