#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "vm_profiler/platform/files.h"
#include "vm_profiler/platform/mapping.h"

namespace vmp::internal {
namespace {

namespace fs = std::filesystem;

struct Destination {
  fs::path file;
  fs::path draft;  // The same as `file` if that cannot be replaced by renaming.
};

Result<Destination> Resolve(const std::string& path) {
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  if (fs::is_directory(status))
    return InvalidArgument("cannot write " + path + ": it is a directory");
  if (fs::exists(status) && access(path.c_str(), W_OK) != 0) {
    return SystemError("cannot write " + path);
  }
  if (fs::is_other(status)) return Destination{path, path};
  const fs::path file = fs::exists(status) ? fs::canonical(path, missing) : fs::path(path);
  return Destination{file, file.parent_path() / (".vmp-" + std::to_string(gettid()) + ".part")};
}

}  // namespace

Status CheckReplaceable(const std::string& path) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  if (to->draft == to->file) return {};
  if (!std::ofstream(to->draft)) return SystemError("cannot write " + path);
  unlink(to->draft.c_str());
  return {};
}

Status ReplaceFile(const std::string& path, const std::function<Status(std::ostream&)>& write) {
  const Result<Destination> to = Resolve(path);
  if (!to.ok()) return to.error();
  std::ofstream out(to->draft, std::ios::binary);
  Status status = out ? write(out) : Status();
  out.close();
  if (!out ||
      (status.ok() && to->draft != to->file && rename(to->draft.c_str(), to->file.c_str()) != 0)) {
    status = SystemError("cannot write " + path);
  }
  if (!status.ok() && to->draft != to->file) unlink(to->draft.c_str());
  return status;
}

}  // namespace vmp::internal
