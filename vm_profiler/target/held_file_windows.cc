#include <bit>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/target/held_file.h"

namespace vmp::internal {
namespace {

// Lets others write, rename and delete the file as they could without us.
Handle OpenShared(const std::string& path) {
  return Adopt(CreateFileW(LongPath(path).c_str(), GENERIC_READ,
                           FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                           OPEN_EXISTING, 0, nullptr));
}

}  // namespace

HeldFile::Stamp HeldFile::StampOf(const auto& status) {
  // The system counts in tenths of a microsecond. Only differences between these times matter.
  return {status.dwVolumeSerialNumber, uint64_t{status.nFileIndexHigh} << 32 | status.nFileIndexLow,
          uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow,
          nanoseconds(std::bit_cast<int64_t>(status.ftLastWriteTime))};
}

Result<HeldFile> HeldFile::Open(const std::string& path) {
  const Handle opened = OpenShared(path);
  BY_HANDLE_FILE_INFORMATION status;
  if (!opened || GetFileInformationByHandle(opened.get(), &status) == 0)
    return SystemError("cannot open " + path);

  HeldFile file;
  file.path_ = path;
  file.stamp_ = StampOf(status);
  file.size_ = file.stamp_.size;
  if (file.size_ == 0) return file;
  if (file.size_ <= kLargestCopy) {
    file.bytes_ = RoomFor(file.size_);
    DWORD count = 0;
    ReadFile(opened.get(), file.bytes_.bytes().data(), static_cast<DWORD>(file.size_), &count,
             nullptr);
    if (count != file.size_) return InvalidArgument(path + " is being rewritten");
    return file;
  }

  const Handle section(CreateFileMappingW(opened.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* const view =
      section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, file.size_) : nullptr;
  if (view == nullptr) return SystemError("cannot map " + path);
  file.bytes_ = Mapping({static_cast<uint8_t*>(view), file.size_});
  if (!file.KeepEnds()) return InvalidArgument(path + " is being rewritten");
  return file;
}

HeldFile::Stamp HeldFile::StampAtPath() const {
  const Handle opened = OpenShared(path_);
  BY_HANDLE_FILE_INFORMATION status;
  return opened && GetFileInformationByHandle(opened.get(), &status) != 0 ? StampOf(status)
                                                                          : Stamp();
}

}  // namespace vmp::internal
