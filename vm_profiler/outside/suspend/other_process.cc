#include "vm_profiler/outside/suspend/other_process.h"

#include <algorithm>

#include "vm_profiler/images/image.h"
#include "vm_profiler/os/threads_windows.h"
#include "vm_profiler/target/process_windows.h"

namespace vmp::internal {

Result<std::unique_ptr<OtherProcess>> OtherProcess::Open(ProcessId id) {
  const std::string name = "process " + std::to_string(Raw(id));
  if (id == ThisProcessId()) return InvalidArgument("vmp cannot record itself");
  Handle handle(OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE, FALSE,
                            static_cast<DWORD>(id)));
  if (!handle && GetLastError() != ERROR_INVALID_PARAMETER) {
    Error refusal = SystemError("cannot open " + name);
    refusal.message += ". Run vmp as that process's user, and elevated if it is";
    return refusal;
  }
  // The system ignores an id's low two bits.
  if (!handle || GetProcessId(handle.get()) != static_cast<DWORD>(id) || HasEnded(handle.get()))
    return Error{ErrorCode::kNotFound, "there is no " + name};
  if (BOOL is_32_bit = FALSE; IsWow64Process(handle.get(), &is_32_bit) != 0 && is_32_bit != 0)
    return InvalidArgument(name + " is a 32-bit program, whose stacks cannot be walked");
  return std::unique_ptr<OtherProcess>(new OtherProcess(id, std::move(handle)));
}

OtherProcess::OtherProcess(ProcessId id, Handle handle)
    : id_(id), handle_(std::move(handle)), program_(FileName(PathOfModule(handle_.get()))) {}

bool OtherProcess::IsStillLoaded(const Listed& listed) const {
  return ReadValue<Fingerprint>(*this, listed.image.bias) == listed.fingerprint;
}

void OtherProcess::ReadImages() {
  const std::optional<std::vector<HMODULE>> modules = ListModules(handle());
  if (!modules) return;
  counts_.unloads += std::erase_if(images_, [&](const auto& entry) {
    return std::ranges::count(*modules, entry.first.template As<HINSTANCE__>()) == 0 ||
           !IsStillLoaded(entry.second);
  });
  for (HMODULE module : *modules) {
    const Address base = Address::Of(module);
    if (images_.contains(base)) continue;
    const auto fingerprint = ReadValue<Fingerprint>(*this, base);
    std::optional<LoadedImage> image = DescribeImage(*this, module, PathOfModule(handle(), module));
    if (!image || image->path.empty()) continue;
    FindFile(*image);
    images_[base] = {std::move(*image), fingerprint};
    ++counts_.loads;
  }
}

bool OtherProcess::IsListedAt(Address address) {
  if (std::ranges::any_of(checked_,
                          [address](AddressRange range) { return range.Contains(address); }))
    return true;
  if (const auto after = images_.upper_bound(address); after != images_.begin()) {
    const Listed& listed = std::prev(after)->second;
    if (const AddressRange whole = listed.image.readable_segments[0]; whole.Contains(address)) {
      checked_.push_back(whole);
      return IsStillLoaded(listed);
    }
  }
  MEMORY_BASIC_INFORMATION run{};
  VirtualQueryEx(handle(), address.As<void>(), &run, sizeof run);
  checked_.push_back({Address::Of(run.BaseAddress), run.RegionSize});
  return run.Type != MEM_IMAGE;
}

ImageList OtherProcess::ListImages() {
  ImageList list{counts_, MonotonicTime()};
  for (const auto& [base, listed] : images_) list.images.push_back(listed.image);
  return list;
}

std::vector<ThreadId> OtherProcess::ListThreads() const { return ListThreadsOf(id_); }
void OtherProcess::FindFile(LoadedImage& image) { FindFileOf(image); }

void OtherProcess::ForEachMapping(const std::function<bool(const MappedRange&)>& visit) const {
  ForEachMappingOf(handle(), visit);
}

bool OtherProcess::Read(Address from, std::span<uint8_t> to) const {
  return ReadProcessMemory(handle(), from.As<void>(), to.data(), to.size(), nullptr) != 0;
}

std::vector<uint8_t> OtherProcess::CopyFromImage(const LoadedImage& image, AddressRange range) {
  return CopyFromImageIn(*this, image, range);
}

}  // namespace vmp::internal
