#include "vm_profiler/cli/vm_adapters.h"

#include <dlfcn.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <vector>

// Weak, so that each is null in any other program.
extern "C" {
[[gnu::weak]] void node_module_register(void*);
[[gnu::weak]] const char* V8Version() asm("_ZN2v82V810GetVersionEv");
[[gnu::weak]] int luaJIT_setmode(void*, int, int);
}

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;

fs::path AdapterDirectory() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&ArrangeVmAdapter), &library);
  std::error_code ignored;
  return fs::canonical(library.dli_fname, ignored).parent_path() / "vm_profiler";
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> Arguments() {
  std::vector<std::string> words;
  std::ifstream command_line("/proc/self/cmdline");
  for (std::string word; std::getline(command_line, word, '\0');) words.push_back(word);
  return words;
}

Error OnlyNativeFrames(const std::string& why) {
  return {ErrorCode::kWrongState, "only native frames were recorded, since " + why};
}

// Under the permission model, even requiring the loader would end the program.
Status CheckAddonsAreAllowed(const std::string& options) {
  std::vector<std::string> words = Arguments();
  std::istringstream in(options);
  for (std::string word; in >> std::quoted(word);) words.push_back(word);
  for (std::string& word : words) {
    std::ranges::replace(word, '_', '-');
    for (const char* flag :
         {"--no-addons", "--permission", "--experimental-permission", "--experimental-policy"}) {
      if (word.substr(0, word.find('=')) == flag)
        return OnlyNativeFrames("Node's " + word + " forbids the addon");
    }
  }
  return {};
}

// The option stays in the environment for worker threads, so a child Node decides afresh.
Status ArrangeForNode() {
  const fs::path directory = AdapterDirectory();
  std::ostringstream require;
  require << "--require " << std::quoted((directory / "node_loader.cjs").string()) << ' ';
  std::string options = Variable("NODE_OPTIONS");
  if (const size_t inherited = options.find(require.str()); inherited != std::string::npos) {
    setenv("NODE_OPTIONS", options.erase(inherited, require.str().size()).c_str(), 1);
  }
  if (Status allowed = CheckAddonsAreAllowed(options); !allowed.ok()) return allowed;
  const std::string version = V8Version();
  const std::string series = version.substr(0, version.find('.', version.find('.') + 1));
  if (version.find("-node") == std::string::npos ||
      !Exists(directory / ("v8-" + series + ".node"))) {
    return OnlyNativeFrames("no addon fits this Node's V8 " + version +
                            ". Install again with that Node on PATH");
  }
  setenv("NODE_OPTIONS", (require.str() + options).c_str(), 1);
  return {};
}

// LUA_INIT is a script or, after an @, a file. The program's own runs after ours.
Status ArrangeForLuaJit() {
  const fs::path module = AdapterDirectory() / "luajit.so";
  if (!Exists(module)) return OnlyNativeFrames("the LuaJIT adapter is not installed");
  if (std::ranges::count(Arguments(), "-E") > 0)
    return OnlyNativeFrames("luajit -E ignores the adapter");
  const std::string attach =
      "do local open, why = package.loadlib([==[" + module.string() +
      R"(]==], "luaopen_vmp_luajit") )"
      R"(if open then why = open() end if why then io.stderr:write("vmp: recording only native frames: ", why, "\n") end end )";
  const std::string own = Variable("LUA_INIT");
  if (!own.starts_with(attach))
    setenv(
        "LUA_INIT",
        (attach + (own.starts_with('@') ? "dofile([==[" + own.substr(1) + "]==])" : own)).c_str(),
        1);
  return {};
}

}  // namespace

Status ArrangeVmAdapter() {
  if (node_module_register != nullptr && V8Version != nullptr) return ArrangeForNode();
  if (luaJIT_setmode != nullptr &&
      std::string_view(program_invocation_short_name).starts_with("lua"))
    return ArrangeForLuaJit();
  return {};
}

}  // namespace vmp::cli
