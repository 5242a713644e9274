#include <io.h>

#include <algorithm>
#include <ostream>
#include <random>
#include <vector>

#include "vm_profiler/os/files.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/system_windows.h"

namespace vmp::internal {
namespace {

bool WriteAllTo(HANDLE file, std::string_view text) {
  while (!text.empty()) {
    DWORD count = 0;
    const auto size = static_cast<DWORD>(std::min<size_t>(text.size(), 1 << 20));
    if (WriteFile(file, text.data(), size, &count, nullptr) == 0 || count == 0) return false;
    text.remove_prefix(count);
  }
  return true;
}

// A stream over a handle. The standard's streams can only open a path, and not exclusively.
class HandleBuffer final : public std::streambuf {
 public:
  explicit HandleBuffer(HANDLE file) : file_(file) { Empty(); }
  std::optional<DWORD> failure() const { return failure_; }

 protected:
  int sync() override {
    if (!failure_ && !WriteAllTo(file_, {pbase(), pptr()})) failure_ = GetLastError();
    Empty();
    return failure_ ? -1 : 0;
  }

  int_type overflow(int_type next) override {
    if (sync() != 0) return traits_type::eof();
    return next == traits_type::eof() ? 0 : sputc(traits_type::to_char_type(next));
  }

 private:
  void Empty() { setp(buffer_.data(), buffer_.data() + buffer_.size()); }

  HANDLE file_;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} << 10);
  std::optional<DWORD> failure_;
};

Status WriteTo(const Handle& file, const std::string& path,
               const std::function<Status(std::ostream&)>& write) {
  if (!file) return SystemError("cannot write " + path);
  HandleBuffer buffer(file.get());
  std::ostream out(&buffer);
  Status status = write(out);
  buffer.pubsync();
  const std::optional<DWORD> failure = buffer.failure();
  if (!failure) return status;
  SetLastError(*failure);
  return SystemError("cannot write " + path);
}

Handle Open(const std::wstring& path, DWORD disposition) {
  return Adopt(CreateFileW(path.c_str(), GENERIC_WRITE,
                           FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                           disposition, FILE_ATTRIBUTE_NORMAL, nullptr));
}

struct Destination {
  std::wstring file;
  bool is_device = false;
  bool exists = false;
};

Result<Destination> Resolve(const std::string& path) {
  Destination to{LongPath(path)};
  to.is_device = to.file.starts_with(LR"(\\.\)");
  if (to.is_device) return to;
  const DWORD attributes = GetFileAttributesW(to.file.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) {
    const DWORD why = GetLastError();
    if (why == ERROR_FILE_NOT_FOUND) return to;
    return SystemError("cannot write " + path);
  }
  if ((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    return InvalidArgument("cannot write " + path + ": it is a directory");
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0)
    return InvalidArgument("cannot write " + path + ": it is read-only");

  const Handle file = Open(to.file, OPEN_EXISTING);
  if (!file) return SystemError("cannot write " + path);
  to.exists = true;
  if ((attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return to;
  std::wstring target(UNICODE_STRING_MAX_CHARS + 1, L'\0');
  target.resize(GetFinalPathNameByHandleW(file.get(), target.data(), UNICODE_STRING_MAX_CHARS, 0));
  if (!target.empty()) to.file = std::move(target);
  return to;
}

// A new file beside the destination. It is removed unless it takes the destination's place.
class Draft {
 public:
  explicit Draft(const Destination& to)
      : path_(to.file.substr(0, to.file.rfind(L'\\')) + L"\\.vmp-" +
              std::to_wstring(std::random_device()()) + L".part"),
        file_(Open(path_, CREATE_NEW)),
        is_ours_(file_ != nullptr) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    file_.reset();
    if (is_ours_) DeleteFileW(path_.c_str());
  }

  const Handle& file() const { return file_; }

  // ReplaceFileW keeps the access list of the file that was there.
  bool MoveTo(const Destination& to) {
    file_.reset();
    const bool has_moved =
        (to.exists && ReplaceFileW(to.file.c_str(), path_.c_str(), nullptr,
                                   REPLACEFILE_IGNORE_MERGE_ERRORS, nullptr, nullptr) != 0) ||
        MoveFileExW(path_.c_str(), to.file.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
    is_ours_ = !has_moved;
    return has_moved;
  }

 private:
  const std::wstring path_;
  Handle file_;
  bool is_ours_;
};

}  // namespace

// The host may have another C library than ours, with other descriptors. Only the first three mean
// the same in both.
bool WriteAll(int file, std::string_view text, std::optional<uint64_t> /*offset*/) {
  const ScopedLastError keep;
  return WriteAllTo(file >= 0 && file <= 2
                        ? GetStdHandle(STD_INPUT_HANDLE - static_cast<DWORD>(file))
                        : reinterpret_cast<HANDLE>(_get_osfhandle(file)),
                    text);
}

// Each user has a temporary directory of their own.
Result<std::string> MakeTemporaryDirectory() {
  std::error_code ignored;
  const std::string directory = PlainPath((std::filesystem::temp_directory_path(ignored) /
                                           ("vmp-" + std::to_string(std::random_device()())))
                                              .native());
  if (CreateDirectoryW(LongPath(directory).c_str(), nullptr) == 0)
    return SystemError("cannot create " + directory);
  return directory;
}

Status CheckReplaceable(const std::string& path) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  if (to->is_device) return {};
  const Draft draft(to.value());
  return draft.file() ? Status() : SystemError("cannot write " + path);
}

Status ReplaceWholeFile(const std::string& path,
                        const std::function<Status(std::ostream&)>& write) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  if (to->is_device) return WriteTo(Open(to->file, OPEN_EXISTING), path, write);

  Draft draft(to.value());
  if (Status written = WriteTo(draft.file(), path, write); !written.ok()) return written;
  return draft.MoveTo(to.value()) ? Status() : SystemError("cannot write " + path);
}

}  // namespace vmp::internal
