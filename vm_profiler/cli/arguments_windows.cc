// The system's header has to come before this one.
// clang-format off
#include "vm_profiler/os/system_windows.h"
#include <shellapi.h>
// clang-format on

#include <span>
#include <vector>

#include "vm_profiler/cli/arguments.h"

namespace vmp::cli {

void UseUtf8Arguments(int& argc, char**& argv) {
  static std::vector<std::string> arguments;
  static std::vector<char*> pointers;
  wchar_t** const wide = CommandLineToArgvW(GetCommandLineW(), &argc);
  if (wide == nullptr) throw std::bad_alloc();
  for (const wchar_t* argument : std::span(wide, static_cast<size_t>(argc)))
    arguments.push_back(internal::Narrow(argument));
  LocalFree(static_cast<void*>(wide));
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  argv = pointers.data();
}

std::filesystem::path PathOfArgument(const std::string& path) { return internal::LongPath(path); }

}  // namespace vmp::cli
