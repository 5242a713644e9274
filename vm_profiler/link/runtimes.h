// All that vmp knows of particular runtimes, but for their adapters. To add one, add a row.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "codemap/region.h"

namespace vmp::internal {

// Takes a name from a runtime's listing apart. `pattern` is a POSIX extended regular expression. In
// the other texts, $1 to $9 stand for its groups.
struct NamePattern {
  const char* pattern;
  Tier tier;
  std::string_view function = "$1";
  std::string_view file;
  std::string_view line;
};

struct Runtime {
  struct Variable {
    const char* name = nullptr;
    const char* value = nullptr;  // Null stands for a directory that vmp removes at the end.
    // If this is set, the variable is a list, and `value` goes before the user's own entries.
    char separator = '\0';
  };

  std::string_view name;
  // Shell patterns for the file names of its programs and libraries.
  std::array<const char*, 4> files{};
  // A program is this runtime too if there is a file of its name with this ending.
  const char* companion_suffix = nullptr;

  // These switch its listing on.
  std::array<Variable, 2> variables{};
  std::array<const char*, 2> arguments{};
  // A program would refuse arguments that it does not know. So it gets them only if it defines this
  // symbol, has this among its options, and is at least of this version by a Java `release` file.
  const char* needed_symbol = nullptr;
  const char* needed_option = nullptr;
  int least_java_version = 0;
  int last_adapted_java_version = 0;  // Up to this version, the adapter makes a listing needless.
  // The user has set the switch already if this is in an argument, in the first of `variables`, or
  // in one of the variables that the runtime takes more arguments from.
  const char* switch_word = nullptr;
  std::array<const char*, 3> argument_variables{};

  std::span<const NamePattern> names;  // The first that matches is used.
  std::string_view advice;             // For when much of its code has no name.
};

namespace runtime_names {

inline constexpr auto kDotNet = std::to_array<NamePattern>({
    {"^stub<[0-9]+> (.*)", Tier::kStub},
    {R"(\[[^] ]+\] ([^(]*::[^(]+)\(.*\[([A-Za-z]*Optimized[A-Za-z1]*|PreJIT)\]$)",
     Tier::kOptimized},
    {R"(\[[^] ]+\] ([^(]*::[^(]+)\()", Tier::kBaseline},
});
inline constexpr auto kDart = std::to_array<NamePattern>({
    {R"(^\*(::_)?(.+))", Tier::kOptimized, "$2"},
    {"^::_(.+)", Tier::kBaseline},
    {"^(.*_.*)", Tier::kBaseline},
    {"^(.+)", Tier::kStub},
});
inline constexpr auto kErlang = std::to_array<NamePattern>({
    {R"(^\$?global::(.+))", Tier::kStub},
    {R"(^\$?(.+/[0-9]+)(-CodeInfoPrologue)?$)", Tier::kJit},
    {R"(^\$?(.+))", Tier::kStub},
});
inline constexpr auto kHotSpot = std::to_array<NamePattern>({
    {R"(^[^ ]+ ([^ ]+\.[^ (]+)\()", Tier::kJit},
    {"^(.+)", Tier::kStub},
});
inline constexpr auto kJavaScriptCore = std::to_array<NamePattern>({
    {"^JSC-Baseline: (.+)#", Tier::kBaseline},
    {"^JSC-(DFG|FTL)(OSREntry)?: (.+)#", Tier::kOptimized, "$3"},
    // A function with no name has only its hash to go by.
    {"^JSC-Baseline: (#.+)", Tier::kBaseline},
    {"^JSC-(DFG|FTL)(OSREntry)?: (#.+)", Tier::kOptimized, "$3"},
    {"^JSC-(.+)", Tier::kStub},
});
inline constexpr auto kJulia = std::to_array<NamePattern>({
    {"^(julia|japi[13])_(.+)_[0-9]+$", Tier::kOptimized, "$2"},
    {"^(.+)_[0-9]+$", Tier::kStub},
});
inline constexpr auto kPhp = std::to_array<NamePattern>({
    {R"(^TRACE-[0-9]+\$(.+)\$[0-9]+$)", Tier::kJit},
    {R"(^JIT\$\$(.+))", Tier::kStub},
    {R"(^JIT\$(.+))", Tier::kJit},
});
inline constexpr auto kRuby = std::to_array<NamePattern>({
    {R"(^\[JIT\] ([^@]+)@(.+):([0-9]+)$)", Tier::kJit, "$1", "$2", "$3"},
});
inline constexpr auto kV8 = std::to_array<NamePattern>({
    {"^[A-Za-z]+:o?[*+]'?(.*) ((/|[a-z]+:).*):([0-9]+):[0-9]+$", Tier::kOptimized, "$1", "$2",
     "$4"},
    {"^[A-Za-z]+:~(.*) ((/|[a-z]+:).*):([0-9]+):[0-9]+$", Tier::kInterpreted, "$1", "$2", "$4"},
    {R"(^[A-Za-z]+:\^?(.*) ((/|[a-z]+:).*):([0-9]+):[0-9]+$)", Tier::kBaseline, "$1", "$2", "$4"},
    {"^JS:(.+)-[0-9]+-turbofan$", Tier::kOptimized},
    {"^JS:(.+)-[0-9]+-liftoff$", Tier::kBaseline},
    {"^((Builtin|BytecodeHandler|Stub):.+)", Tier::kStub},
});

}  // namespace runtime_names

inline constexpr auto kRuntimes = std::to_array<Runtime>({
    {.name = ".NET",
     .files = {"dotnet", "libcoreclr.so"},
     .companion_suffix = ".runtimeconfig.json",
     .variables = {{{"DOTNET_PerfMapEnabled", "3"}}},
     .names = runtime_names::kDotNet,
     .advice = "start it with DOTNET_PerfMapEnabled=3"},
    {.name = "Dart",
     .files = {"dart", "dartvm"},
     .arguments = {"--generate-perf-events-symbols"},
     .needed_symbol = "Dart_Initialize",
     .switch_word = "perf-events-symbols",
     .names = runtime_names::kDart,
     .advice = "start it with --generate-perf-events-symbols"},
    {.name = "Deno",
     .files = {"deno"},
     .variables = {{{"DENO_V8_FLAGS", "--perf-basic-prof,--interpreted-frames-native-stack", ','}}},
     .switch_word = "perf-basic-prof",
     .names = runtime_names::kV8,
     .advice = "start it with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack"},
    {.name = "Erlang",
     .files = {"beam.smp"},
     .arguments = {"-JPperf", "true"},
     .needed_symbol = "_Z27beamasm_metadata_early_initv",  // Only a build with the JIT has it.
     .switch_word = "-JPperf",
     .names = runtime_names::kErlang,
     .advice = "start it with +JPperf true"},
    {.name = "HotSpot",
     .files = {"java", "libjvm.so"},
     .arguments = {"-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"},
     .needed_symbol = "JLI_InitArgProcessing",
     .least_java_version = 17,
     .last_adapted_java_version = 25,
     .switch_word = "DumpPerfMapAtExit",
     .argument_variables = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"},
     .names = runtime_names::kHotSpot,
     .advice =
         "let it exit normally, or run 'jcmd PID Compiler.perfmap' before the recording ends"},
    {.name = "JavaScriptCore",
     .files = {"libjavascriptcoregtk*", "libWPEWebKit*"},
     .variables = {{{"JSC_useJITDump", "true"}, {"JSC_jitDumpDirectory"}}},
     .names = runtime_names::kJavaScriptCore,
     .advice = "start it with JSC_useJITDump=true"},
    {.name = "Julia",
     .files = {"libjulia.so*"},
     .variables = {{{"ENABLE_JITPROFILING", "1"}, {"JITDUMPDIR"}}},
     .names = runtime_names::kJulia,
     .advice = "start it with ENABLE_JITPROFILING=1"},
    {.name = "PHP",
     .files = {"php", "php[0-9]*", "php-fpm*"},
     .arguments = {"-d", "opcache.jit_debug=16"},
     .needed_symbol = "php_module_startup",
     .switch_word = "opcache.jit_debug",
     .names = runtime_names::kPhp,
     .advice = "start it with -d opcache.jit_debug=16"},
    {.name = "Ruby",
     .files = {"ruby", "ruby[0-9]*"},
     .arguments = {"--yjit-perf"},
     .needed_symbol = "rb_postponed_job_preregister",  // It came in 3.3, as the switch did.
     .needed_option = "--yjit",                        // The switch would turn the JIT on.
     .switch_word = "--yjit-perf",
     .argument_variables = {"RUBYOPT"},
     .names = runtime_names::kRuby,
     .advice = "start it with --yjit-perf"},
    {.name = "Node",
     .files = {"node", "nodejs", "libnode.so*"},
     .names = runtime_names::kV8,
     .advice = "let vmp start it, or start it with --perf-basic-prof "
               "--interpreted-frames-native-stack"},
    {.name = "LuaJIT",
     .files = {"luajit*", "libluajit*"},
     .advice = "let vmp start luajit itself, or build it with LUAJIT_USE_PERFTOOLS"},
    {.name = "SpiderMonkey",
     .files = {"js[0-9]*", "libmozjs*", "libxul.so"},
     .advice = "use a build with --enable-perf, and start it with IONPERF=func"},
});

// Returns null if no runtime has a program or a library of that name.
const Runtime* FindRuntime(const char* file_name);

// The agent sets this to the names of the runtimes that it has switched on, so that a child can
// tell an inherited switch from the user's own.
inline constexpr const char* kSwitchedVariable = "VMP_SWITCHED_ON";

}  // namespace vmp::internal
