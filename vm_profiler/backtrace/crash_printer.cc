#include "vm_profiler/backtrace/crash_printer.h"

#include "vm_profiler/images/image.h"
#include "vm_profiler/os/files.h"

namespace vmp::internal {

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
