#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>
#include <random>
#include <vector>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/files.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::internal {
namespace {

namespace fs = std::filesystem;

// A stream over a descriptor. The standard's streams can only open a path, and not exclusively.
class DescriptorBuffer final : public std::streambuf {
 public:
  DescriptorBuffer(int file, bool is_regular) : file_(file), is_regular_(is_regular) { Empty(); }

  int error_number() const { return error_number_; }

 protected:
  int sync() override {
    const std::string_view text(pbase(), pptr());
    if (error_number_ == 0 &&
        !WriteAll(file_, text, is_regular_ ? std::optional(written_) : std::nullopt))
      error_number_ = errno;
    written_ += text.size();
    Empty();
    return error_number_ == 0 ? 0 : -1;
  }

  int_type overflow(int_type next) override {
    if (sync() != 0) return traits_type::eof();
    return next == traits_type::eof() ? 0 : sputc(traits_type::to_char_type(next));
  }

 private:
  void Empty() { setp(buffer_.data(), buffer_.data() + buffer_.size()); }

  const int file_;
  const bool is_regular_;
  std::vector<char> buffer_ = std::vector<char>(size_t{64} << 10);
  uint64_t written_ = 0;
  int error_number_ = 0;
};

struct Destination {
  fs::path file;
  bool is_written_in_place = false;
  std::optional<struct stat> replaced;  // The file whose permissions the new one is to get.
};

fs::path DirectoryOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// Whether an entry is another user's, in a directory such as /tmp where anyone may make one.
bool IsPlanted(const fs::path& entry, const struct stat& status) {
  struct stat directory{};
  return status.st_uid != geteuid() && stat(DirectoryOf(entry).c_str(), &directory) == 0 &&
         (directory.st_mode & S_ISVTX) != 0 && (directory.st_mode & (S_IWOTH | S_IWGRP)) != 0 &&
         status.st_uid != directory.st_uid;
}

// A link such as /dev/stdout leads to one of these. Even if it is open on a plain file, replacing
// that file would lose what else has been written there.
bool NamesADescriptor(const fs::path& link) {
  struct statfs system{};
  return statfs(DirectoryOf(link).c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Follows symbolic links one at a time, to see whose each of them is.
Result<Destination> Resolve(const std::string& path) {
  constexpr int kMostLinks = 40;
  fs::path file = path;
  struct stat status{};
  bool has_entry = false;
  for (int links = 0; (has_entry = lstat(file.c_str(), &status) == 0); ++links) {
    if (IsPlanted(file, status) && !S_ISDIR(status.st_mode)) {
      if (geteuid() == 0) return Destination{file};  // Only root can rename a file over it.
      return InvalidArgument("cannot write " + path + ": it belongs to another user");
    }
    if (!S_ISLNK(status.st_mode)) break;
    if (NamesADescriptor(file)) return Destination{file, true};
    std::error_code unreadable;
    file = DirectoryOf(file) / fs::read_symlink(file, unreadable);
    if (links == kMostLinks)
      return InvalidArgument("cannot write " + path + ": its symbolic links form a loop");
  }
  if (!has_entry) return Destination{file};
  if (S_ISDIR(status.st_mode))
    return InvalidArgument("cannot write " + path + ": it is a directory");
  if (access(path.c_str(), W_OK) != 0) return SystemError("cannot write " + path);
  return Destination{file, !S_ISREG(status.st_mode), status};
}

// A new file that nobody else can have opened or foreseen. It is removed unless it is renamed.
class Draft {
 public:
  explicit Draft(const Destination& to) {
    std::random_device random;
    const uint64_t number = uint64_t{random()} << 32 | random();
    path_ = DirectoryOf(to.file) / (".vmp-" + std::to_string(number) + ".part");
    file_ = FileDescriptor(
        open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, to.replaced ? 0600 : 0666));
    if (file_.is_open() && to.replaced) CopyPermissions(to.file, *to.replaced);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file_.is_open() && !is_renamed_) unlink(path_.c_str());
  }

  const FileDescriptor& file() const { return file_; }
  bool RenameTo(const fs::path& file) {
    is_renamed_ = rename(path_.c_str(), file.c_str()) == 0;
    return is_renamed_;
  }

 private:
  // If the group or the access list cannot be kept, the group's rights would go to other people.
  void CopyPermissions(const fs::path& model, const struct stat& status) {
    constexpr const char* kAccessList = "system.posix_acl_access";
    const int file = file_.number();
    bool keeps_group = fchown(file, status.st_uid, status.st_gid) == 0 ||
                       fchown(file, static_cast<uid_t>(-1), status.st_gid) == 0;
    fremovexattr(file, kAccessList);  // The directory may have given it one.
    std::vector<char> list(size_t{64} << 10);
    if (const ssize_t size = lgetxattr(model.c_str(), kAccessList, list.data(), list.size());
        size > 0 && keeps_group) {
      keeps_group = fsetxattr(file, kAccessList, list.data(), static_cast<size_t>(size), 0) == 0;
    }
    fchmod(file, status.st_mode & (keeps_group ? 0777 : 0707));
  }

  fs::path path_;
  FileDescriptor file_;
  bool is_renamed_ = false;
};

Status WriteTo(const FileDescriptor& file, bool is_regular, const std::string& path,
               const std::function<Status(std::ostream&)>& write) {
  if (!file.is_open()) return SystemError("cannot write " + path);
  DescriptorBuffer buffer(file.number(), is_regular);
  std::ostream out(&buffer);
  Status status = write(out);
  buffer.pubsync();
  errno = buffer.error_number();
  if (errno == EFBIG) {
    return Error{ErrorCode::kSystem,
                 "cannot write " + path + ": it is larger than `ulimit -f` allows"};
  }
  return errno != 0 ? SystemError("cannot write " + path) : status;
}

}  // namespace

bool WriteAll(int file, std::string_view text, std::optional<uint64_t> offset) {
  if (rlimit limit{};
      offset && getrlimit(RLIMIT_FSIZE, &limit) == 0 && *offset + text.size() > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  while (!text.empty()) {
    const ssize_t count = write(file, text.data(), text.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) text.remove_prefix(static_cast<size_t>(count));
  }
  return true;
}

Result<std::string> MakeTemporaryDirectory() {
  std::error_code ignored;
  std::string directory = fs::temp_directory_path(ignored) / "vmp-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return SystemError("cannot create " + directory);
  return directory;
}

Status CheckReplaceable(const std::string& path) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  if (to->is_written_in_place) return {};
  const Draft draft(to.value());
  return draft.file().is_open() ? Status() : SystemError("cannot write " + path);
}

Status ReplaceWholeFile(const std::string& path,
                        const std::function<Status(std::ostream&)>& write) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  if (to->is_written_in_place) {
    const FileDescriptor file(open(to->file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    return WriteTo(file, /*is_regular=*/false, path, write);
  }
  Draft draft(to.value());
  if (Status written = WriteTo(draft.file(), /*is_regular=*/true, path, write); !written.ok())
    return written;
  // Some file systems report a failed write only as a descriptor is closed.
  const bool is_stored = close(dup(draft.file().number())) == 0 || errno == EBADF;
  return is_stored && draft.RenameTo(to->file) ? Status() : SystemError("cannot write " + path);
}

}  // namespace vmp::internal
