#include "vm_profiler/cli/program_check.h"

#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <sstream>

#include "vm_profiler/native/elf_sections.h"
#include "vm_profiler/native/module.h"

namespace vmp::cli {
namespace {

using internal::Mapping;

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

struct ElfFacts {
  bool is_elf = false;
  std::pair<int, int> class_and_machine;
  bool has_loader = false;
  std::vector<std::string> libraries;
};

ElfFacts ReadElfFacts(std::span<uint8_t> file) {
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_memory(reinterpret_cast<char*>(file.data()), file.size()), elf_end);
  GElf_Ehdr header;
  if (gelf_getehdr(elf.get(), &header) == nullptr) return {};
  ElfFacts facts{true, {header.e_ident[EI_CLASS], header.e_machine}};
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i)
    facts.has_loader |= segment.p_type == PT_INTERP;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr about;
    if (gelf_getshdr(section, &about) == nullptr || about.sh_type != SHT_DYNAMIC) continue;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(elf_getdata(section, nullptr), i, &entry) != nullptr; ++i) {
      if (entry.d_tag != DT_NEEDED) continue;
      if (const char* name = elf_strptr(elf.get(), about.sh_link, entry.d_un.d_val))
        facts.libraries.emplace_back(name);
    }
  }
  return facts;
}

Status Check(const std::string& path, int interpreters_left) {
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
        "it is setuid, setgid or has capabilities, so the loader would not preload the profiler");
  }
  const Result<Mapping> file = Mapping::OfFile(path);
  if (!file.ok()) return {};  // It may still run.

  const std::string start(reinterpret_cast<const char*>(file->bytes().data()),
                          std::min<size_t>(file->bytes().size(), 256));
  if (start.starts_with("#!") && interpreters_left > 0) {
    std::string interpreter;
    std::istringstream(start.substr(2, start.find('\n') - 2)) >> interpreter;
    return interpreter.empty() ? Status() : Check(interpreter, interpreters_left - 1);
  }
  const ElfFacts facts = ReadElfFacts(file->bytes());
  if (!facts.is_elf) return {};
  const Result<Mapping> own = Mapping::OfFile("/proc/self/exe");
  if (own.ok() && facts.class_and_machine != ReadElfFacts(own->bytes()).class_and_machine) {
    return cannot("it is built for another kind of CPU");
  }
  if (!facts.has_loader)
    return cannot("it is statically linked, so the profiler cannot be preloaded");
  return {};
}

}  // namespace

Result<std::string> FindProfilableProgram(const std::string& command) {
  Result<std::string> path = SearchPath(command);
  if (!path.ok()) return path;
  if (const Status checked = Check(path.value(), /*interpreters_left=*/4); !checked.ok())
    return checked.error();
  return path;
}

bool NeedsLibrary(const std::string& path, std::string_view prefix) {
  const Result<Mapping> file = Mapping::OfFile(path);
  return file.ok() && std::ranges::any_of(
                          ReadElfFacts(file->bytes()).libraries,
                          [prefix](const std::string& name) { return name.starts_with(prefix); });
}

bool HasOwnProfiler(const std::string& path, std::span<const uint8_t> file) {
  const auto is_mark = [](const internal::ElfSection& section) {
    return section.name == ".vm_profiler";
  };
  const std::string_view name = internal::FileName(path);
  return !name.starts_with("libvm_profiler.so") && name != "libvmp_preload.so" &&
         std::ranges::any_of(internal::ReadElfSections(file), is_mark);
}

}  // namespace vmp::cli
