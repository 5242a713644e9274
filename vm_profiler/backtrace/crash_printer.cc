#include "vm_profiler/backtrace/crash_printer.h"

#include <algorithm>

#include "vm_profiler/images/elf/display_name.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/os/files.h"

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

void CrashPrinter::Write(std::string_view text) {
  unwritten_.Append(text);
  if (!text.ends_with('\n') && unwritten_.size < unwritten_.bytes.size() / 2) return;
  // There is nobody to tell if this fails.
  WriteAll(descriptor_, unwritten_.view(), /*offset=*/std::nullopt);
  unwritten_.size = 0;
}

bool CrashPrinter::PrintNativeFrame(Address address, const Match& /*match*/) {
  MappedImage* const image = images_.Find(address);
  if (image == nullptr) return false;
  const Text name = Demangle(image->FindSymbol(address));
  const std::string_view path = image->path();
  PrintLine({.name = name.size > 0 ? name.view() : "[no symbol]",
             .module = FileName(path),
             .address = image->FileAddress(address)});
  return true;
}

}  // namespace vmp::internal
