#include "vm_profiler/agent/record/runtime_switches.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "vm_profiler/agent/java_launcher.h"
#include "vm_profiler/os/file_descriptor.h"

namespace vmp::cli::agent {
namespace {

using internal::FindRuntime;
using internal::Runtime;
using Arguments = std::span<const char* const>;

const char* FileName(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

bool Has(const char* text, std::string_view part) {
  return text != nullptr && std::string_view(text).find(part) != std::string_view::npos;
}

// Every process runs this, so it allocates nothing.
const Runtime* Recognise(const char* program) {
  const Runtime* found = FindRuntime(FileName(program));
  for (const Runtime& runtime : internal::kRuntimes) {
    if (found != nullptr || runtime.companion_suffix == nullptr) continue;
    std::array<char, PATH_MAX> companion{};
    (void)std::snprintf(companion.data(), companion.size(), "%s%s", program,
                        runtime.companion_suffix);
    if (access(companion.data(), F_OK) == 0) found = &runtime;
  }
  if (found != nullptr) return found;
  // A library says nothing of what arguments its program takes.
  const auto visit = [](dl_phdr_info* image, size_t /*size*/, void* result) {
    const Runtime* runtime = FindRuntime(FileName(image->dlpi_name));
    if (runtime == nullptr || runtime->variables[0].name == nullptr) return 0;
    *static_cast<const Runtime**>(result) = runtime;
    return 1;
  };
  dl_iterate_phdr(visit, static_cast<void*>(&found));
  return found;
}

bool IsSwitchSet(const Runtime& runtime, Arguments arguments) {
  const auto has_word = [&](const char* text) {
    return runtime.switch_word != nullptr && Has(text, runtime.switch_word);
  };
  const auto holds_word = [&](const char* name) {
    return name != nullptr && has_word(std::getenv(name));
  };
  if (std::ranges::any_of(arguments, has_word) ||
      std::ranges::any_of(runtime.argument_variables, holds_word))
    return true;
  const Runtime::Variable& variable = runtime.variables[0];
  const char* value = variable.name != nullptr ? std::getenv(variable.name) : nullptr;
  return variable.separator != '\0' ? has_word(value) : value != nullptr;
}

// Whether the arguments have all of ours, in a row.
bool HasOurArguments(const Runtime& runtime, Arguments arguments) {
  const auto* end = std::ranges::find(runtime.arguments, nullptr);
  const auto is_same = [](std::string_view a, std::string_view b) { return a == b; };
  return std::search(arguments.begin(), arguments.end(), runtime.arguments.begin(), end, is_same) !=
         arguments.end();
}

// Returns the first number of the version, or zero. The program is in the JDK's bin directory.
int64_t JavaVersionOf(const char* program) {
  const std::string path = std::string(program, FileName(program)) + "../release";
  const internal::FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text{};
  if (read(file.number(), text.data(), text.size() - 1) < 0) return 0;
  constexpr std::string_view kKey = "JAVA_VERSION=\"";
  const size_t at = std::string_view(text.data()).find(kKey);
  return at != std::string_view::npos ? std::strtol(&text[at + kKey.size()], nullptr, 10) : 0;
}

bool TakesArguments(const Runtime& runtime, const char* program, Arguments arguments) {
  if (arguments.empty() || dlsym(RTLD_DEFAULT, runtime.needed_symbol) == nullptr) return false;
  if (runtime.least_java_version > 0) {
    const int64_t version = JavaVersionOf(program);
    if (version < runtime.least_java_version ||
        (version <= runtime.last_adapted_java_version && CanLoadHotSpotAdapter(arguments)))
      return false;
  }
  if (runtime.needed_option == nullptr) return true;
  // What follows the script's name is the script's own.
  for (const std::string_view argument : arguments.subspan(1)) {
    if (argument == runtime.needed_option) return true;
    if (!argument.starts_with('-')) break;
  }
  return false;
}

void Prepend(const char* name, std::string_view entry, char separator) {
  std::string value(entry);
  if (const char* old = std::getenv(name); old != nullptr && *old != '\0')
    value.append(1, separator).append(old);
  setenv(name, value.c_str(), 1);
}

void SetVariable(const Runtime::Variable& variable, const char* directory) {
  if (variable.separator != '\0') {
    Prepend(variable.name, variable.value, variable.separator);
    return;
  }
  if (variable.value == nullptr) mkdir(directory, S_IRWXU);
  setenv(variable.name, variable.value != nullptr ? variable.value : directory, /*replace=*/0);
}

// Ours go first, so that the user's own have the last word.
void RunAgainWith(const Runtime& runtime, const char* program, Arguments arguments) {
  std::vector<const char*> words = {arguments[0]};
  std::ranges::copy_if(runtime.arguments, std::back_inserter(words),
                       [](const char* word) { return word != nullptr; });
  words.insert(words.end(), arguments.begin() + 1, arguments.end());
  words.push_back(nullptr);
  execv(program, const_cast<char* const*>(words.data()));
}

}  // namespace

const Runtime* SetRuntimeSwitch(Arguments arguments, const char* directory) {
  std::array<char, PATH_MAX> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) < 0) return nullptr;
  const Runtime* runtime = Recognise(program.data());
  if (runtime == nullptr) return nullptr;
  const bool is_marked = Has(std::getenv(internal::kSwitchedVariable), runtime->name);
  if (IsSwitchSet(*runtime, arguments))
    return is_marked && HasOurArguments(*runtime, arguments) ? runtime : nullptr;

  const bool has_arguments = runtime->arguments[0] != nullptr;
  if (has_arguments ? !TakesArguments(*runtime, program.data(), arguments)
                    : runtime->variables[0].name == nullptr)
    return nullptr;
  if (!is_marked) Prepend(internal::kSwitchedVariable, runtime->name, ',');
  for (const Runtime::Variable& variable : runtime->variables) {
    if (variable.name != nullptr) SetVariable(variable, directory);
  }
  if (!has_arguments) return runtime;
  RunAgainWith(*runtime, program.data(), arguments);
  return nullptr;
}

}  // namespace vmp::cli::agent
