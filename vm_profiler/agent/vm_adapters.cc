// Every process loads this, so it does without streams and <filesystem>, which would bring in most
// of the C++ library.
#include "vm_profiler/agent/vm_adapters.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <ranges>
#include <vector>

// These symbols identify Node and LuaJIT. They are weak, so they are null in any other program.
extern "C" {
[[gnu::weak]] void node_module_register(void*);
[[gnu::weak]] const char* V8Version() asm("_ZN2v82V810GetVersionEv");
[[gnu::weak]] int luaJIT_setmode(void*, int, int);
}

namespace vmp::cli {

std::string AdapterDirectory() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&ArrangeVmAdapter), &library);
  std::array<char, PATH_MAX> resolved{};
  const std::string path =
      realpath(library.dli_fname, resolved.data()) != nullptr ? resolved.data() : "";
  return path.substr(0, path.rfind('/')) + "/vm_profiler/";
}

namespace {

using Arguments = std::span<const char* const>;

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string QuotedForNode(std::string_view word) {
  std::string quoted = "\"";
  for (const char character : word) {
    if (character == '"' || character == '\\') quoted += '\\';
    quoted += character;
  }
  return quoted + '"';
}

Error OnlyNativeFrames(const std::string& why) {
  return {ErrorCode::kWrongState, "only native frames were recorded, since " + why};
}

// Checks Node's flags in advance, because under the permission model even requiring the addon's
// loader would end the program.
Status CheckAddonsAreAllowed(Arguments arguments, const std::string& options) {
  std::vector<std::string> words(arguments.begin(), arguments.end());
  for (const auto word : std::views::split(options, ' '))
    std::erase(words.emplace_back(word.begin(), word.end()), '"');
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

// Adds a --require of the addon's loader to NODE_OPTIONS. The option must stay in the environment
// for worker threads, so a child Node inherits it. The child's flags or version may differ, so an
// inherited option is removed first.
Status ArrangeForNode(Arguments arguments) {
  const std::string directory = AdapterDirectory();
  const std::string require = "--require " + QuotedForNode(directory + "node_loader.cjs") + ' ';
  std::string options = Variable("NODE_OPTIONS");
  if (const size_t inherited = options.find(require); inherited != std::string::npos) {
    setenv("NODE_OPTIONS", options.erase(inherited, require.size()).c_str(), 1);
  }
  if (Status allowed = CheckAddonsAreAllowed(arguments, options); !allowed.ok()) return allowed;
  const std::string version = V8Version();
  const std::string series = version.substr(0, version.find('.', version.find('.') + 1));
  if (version.find("-node") == std::string::npos || !Exists(directory + "v8-" + series + ".node")) {
    return OnlyNativeFrames("no addon fits this Node's V8 " + version +
                            ". Install again with that Node on PATH");
  }
  setenv("NODE_OPTIONS", (require + options).c_str(), 1);
  return {};
}

// Puts code that loads the adapter at the start of LUA_INIT. The program's own value is either Lua
// code or "@" and a file's name, and it runs after ours.
Status ArrangeForLuaJit(Arguments arguments) {
  const std::string module = AdapterDirectory() + "luajit.so";
  if (!Exists(module)) return OnlyNativeFrames("the LuaJIT adapter is not installed");
  if (std::ranges::count(arguments, std::string_view("-E")) > 0)
    return OnlyNativeFrames("luajit -E ignores the adapter");
  const std::string attach =
      "do local open, why = package.loadlib([==[" + module +
      R"(]==], "luaopen_vmp_luajit") )"
      R"(if open then why = open() end if why then io.stderr:write("vmp: ", why, "\n") end end )";
  const std::string own = Variable("LUA_INIT");
  if (!own.starts_with(attach))
    setenv(
        "LUA_INIT",
        (attach + (own.starts_with('@') ? "dofile([==[" + own.substr(1) + "]==])" : own)).c_str(),
        1);
  return {};
}

}  // namespace

Status ArrangeVmAdapter(Arguments arguments) {
  if (node_module_register != nullptr && V8Version != nullptr) return ArrangeForNode(arguments);
  if (luaJIT_setmode != nullptr &&
      std::string_view(program_invocation_short_name).starts_with("lua"))
    return ArrangeForLuaJit(arguments);
  return {};
}

}  // namespace vmp::cli
