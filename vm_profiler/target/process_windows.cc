#include "vm_profiler/target/process_windows.h"

#include <psapi.h>

#include "vm_profiler/target/pe_headers_windows.h"

namespace vmp::internal {
namespace {

bool IsBuildOf(const LoadedImage& image, const MemoryReader& memory, Address start) {
  const std::optional<PeHeaders> headers = PeHeaders::Read(memory, start);
  return headers && headers->BuildId() == image.build_id;
}

}  // namespace

std::optional<std::vector<HMODULE>> ListModules(HANDLE process) {
  for (std::vector<HMODULE> modules(256);; modules.resize(2 * modules.size())) {
    const auto room = static_cast<DWORD>(modules.size() * sizeof(HMODULE));
    DWORD size = 0;
    if (EnumProcessModules(process, modules.data(), room, &size) == 0) return std::nullopt;
    if (size > room) continue;
    modules.resize(size / sizeof(HMODULE));
    return modules;
  }
}

std::optional<LoadedImage> DescribeImage(const MemoryReader& process, HMODULE module,
                                         std::string path) {
  const Address base = Address::Of(module);
  const std::optional<PeHeaders> headers = PeHeaders::Read(process, base);
  if (!headers || headers->CodeAt(base).size == 0) return std::nullopt;
  return LoadedImage{.path = path,
                     .path_to_open = std::move(path),
                     .bias = base,
                     .code = headers->CodeAt(base),
                     .build_id = headers->BuildId(),
                     .readable_segments = {{base, headers->nt.OptionalHeader.SizeOfImage}}};
}

// A loaded DLL cannot be rewritten, but it can be renamed, and another put at its path.
void FindFileOf(LoadedImage& image) {
  Result<HeldFile> file = HeldFile::Open(image.path_to_open);
  const bool is_same_build = file.ok() && IsBuildOf(image, file.value(), Address());
  image.file =
      std::make_shared<const HeldFile>(is_same_build ? std::move(file).value() : HeldFile());
}

std::vector<uint8_t> CopyFromImageIn(const MemoryReader& process, const LoadedImage& image,
                                     AddressRange range) {
  const AddressRange whole = image.readable_segments.at(0);
  if (!whole.Contains(range.start) || range.size > whole.end() - range.start) return {};
  std::vector<uint8_t> copy(range.size);
  if (!process.Read(range.start, copy) || !IsBuildOf(image, process, image.bias)) copy.clear();
  return copy;
}

void ForEachMappingOf(HANDLE process, const std::function<bool(const MappedRange&)>& visit) {
  MEMORY_BASIC_INFORMATION run;
  for (Address next; VirtualQueryEx(process, next.As<void>(), &run, sizeof run) != 0;) {
    const AddressRange range{Address::Of(run.BaseAddress), run.RegionSize};
    const bool is_code = run.State == MEM_COMMIT && (run.Protect & kExecutablePages) != 0;
    if (is_code && !visit({range, (run.Protect & PAGE_EXECUTE) == 0, true})) return;
    next = range.end();
  }
}

}  // namespace vmp::internal
