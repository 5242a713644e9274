#include "vm_profiler/cli/program_check.h"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "vm_profiler/images/image.h"
#include "vm_profiler/images/program_facts.h"

namespace vmp::cli {
namespace {

using internal::Mapping;
using internal::ProgramFacts;

Result<std::string> SearchPath(const std::string& command) {
  if (command.find('/') != std::string::npos) return command;
  const char* path = std::getenv("PATH");
  std::istringstream directories(path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin");
  for (std::string directory; std::getline(directories, directory, ':');) {
    const std::string candidate =
        std::filesystem::path(directory.empty() ? "." : directory) / command;
    std::error_code ignored;
    if (std::filesystem::is_regular_file(candidate, ignored) &&
        access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return Error{ErrorCode::kNotFound, command + ": command not found"};
}

std::optional<ProgramFacts> FactsOf(const std::string& path) {
  const Result<Mapping> file = Mapping::OfFile(path);
  return file.ok() ? internal::ReadProgramFacts(file->bytes()) : std::nullopt;
}

Status Check(const std::string& path, bool needs_agent, int interpreters_left) {
  const auto cannot = [&path](const char* why) {
    return InvalidArgument("cannot profile " + path + ": " + why);
  };
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return Error{ErrorCode::kNotFound, internal::SystemError(path).message};
  if (!S_ISREG(status.st_mode) || access(path.c_str(), X_OK) != 0)
    return cannot("it is not an executable file");
  if ((status.st_mode & (S_ISUID | S_ISGID)) != 0 ||
      getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return cannot(
        "it is setuid, setgid or has capabilities, so the system lets nothing watch it start. "
        "Start it first, and attach as root with --pid");
  }
  const Result<Mapping> file = Mapping::OfFile(path);
  if (!file.ok()) return {};  // A file that cannot be read may still run.

  const std::string start(reinterpret_cast<const char*>(file->bytes().data()),
                          std::min<size_t>(file->bytes().size(), 256));
  if (start.starts_with("#!") && interpreters_left > 0) {
    std::string interpreter;
    std::istringstream(start.substr(2, start.find('\n') - 2)) >> interpreter;
    return interpreter.empty() ? Status() : Check(interpreter, needs_agent, interpreters_left - 1);
  }
  const std::optional<ProgramFacts> facts = internal::ReadProgramFacts(file->bytes());
  if (!facts) return {};
  const std::optional<ProgramFacts> own = FactsOf("/proc/self/exe");
  if (own && facts->word_size_and_cpu != own->word_size_and_cpu) {
    return cannot("it is built for another kind of CPU");
  }
  if (!facts->has_loader && needs_agent)
    return cannot("it is statically linked, so no agent can be preloaded");
  return {};
}

}  // namespace

Result<std::string> FindProfilableProgram(const std::string& command, bool needs_agent) {
  Result<std::string> path = SearchPath(command);
  if (!path.ok()) return path;
  if (const Status checked = Check(path.value(), needs_agent, /*interpreters_left=*/4);
      !checked.ok())
    return checked.error();
  return path;
}

bool NeedsLibrary(const std::string& path, std::string_view prefix) {
  const std::optional<ProgramFacts> facts = FactsOf(path);
  return facts && std::ranges::any_of(facts->libraries, [prefix](const std::string& name) {
           return name.starts_with(prefix);
         });
}

bool HasOwnProfiler(const std::string& path, const internal::HeldFile& file) {
  const std::string_view name = internal::FileName(path);
  return !name.starts_with("libvm_profiler.so") && name != "libvmp_preload.so" &&
         internal::HasSection(file, ".vm_profiler");
}

}  // namespace vmp::cli
