#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>

#include "jit_test_vm/runtime/vm.h"
#include "jit_test_vm/verify/verified_run.h"
#include "vm_profiler/cli/arguments.h"
#include "vm_profiler/cli/sampling_flags.h"
#include "vm_profiler/export.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

// A flag that hands the generated code to some other tool.
struct ToolFlag {
  const char* name;
  const char* help;
  vmp::Status (*start)();
};

constexpr auto kToolFlags = std::to_array<ToolFlag>({
    {"--exception-unwinding", "Let exceptions and backtrace() pass through generated code",
     vmp::StartExceptionUnwinding},
    {"--gdb-jit", "Show generated code to GDB and LLDB", vmp::StartGdbJit},
    {"--jitdump", "Write generated code to jit-PID.dump, for perf inject and samply",
     vmp::StartJitdump},
    {"--perf-map", "List generated code in /tmp/perf-PID.map, for perf", vmp::StartPerfMap},
});

struct CommandLine {
  std::string program;
  VmOptions vm;
  std::vector<const ToolFlag*> tools;
  bool profile = false;
  vmp::ProfilerOptions profiler;
  uint64_t allocation_interval = 0;  // Zero for none.
  vmp::Profile::Metric metric = vmp::Profile::Metric::kTime;
  std::vector<std::string> outputs;
  bool verify = false;
  vmp::VerifyOptions verifier{.max_steps = 500'000};
};

// Returns the exit status if there is nothing to run.
std::optional<int> Parse(int argc, char** argv, CommandLine& line) {
  using vmp::cli::sampling_flags::AddChoice;
  bool frame_pointers = false;

  CLI::App app("Runs a script in the VM that vm_profiler is tested on.", "jit_test_vm");
  app.add_option("PROGRAM", line.program, "The script")->required();
  AddChoice(app, "--tier", line.vm.tiers,
            {{"interpreter", Tiers::kInterpreter},
             {"jit", Tiers::kJit},
             {"auto", Tiers::kAuto},
             {"chain", Tiers::kChain}},
            "Where functions run (auto)");
  AddChoice(app, "--rules", line.vm.rules,
            {{"emitted", Rules::kEmitted},
             {"inferred", Rules::kInferred},
             {"corrupt", Rules::kCorrupt},
             {"withheld", Rules::kWithheld}},
            "Where unwind rules come from (emitted)");
  for (const ToolFlag& tool : kToolFlags)
    app.add_flag_callback(tool.name, [&] { line.tools.push_back(&tool); }, tool.help);
  const auto [clock, alloc, metric] = vmp::cli::sampling_flags::Add(
      app, line.profiler.clock, line.allocation_interval, line.metric);
  const std::array profiling = {
      clock,
      alloc,
      metric,
      app.add_option("--hz", line.profiler.hz, "Profile at this rate, and print a summary")
          ->check(CLI::Range(vmp::kMinHz, vmp::kMaxHz))
          ->capture_default_str(),
      app.add_flag("--keep-code", line.profiler.keep_code,
                   "Profile, and keep the machine code that samples are in"),
      app.add_option("--profile", line.outputs,
                     "Profile, and save in the format of this file's extension")
          ->type_name("FILE")
          ->allow_extra_args(false)};
  CLI::Option* verify =
      app.add_flag("--verify", line.verify, "Check the stack walk at every instruction");
  for (CLI::Option* option : profiling) verify->excludes(option);
  app.add_option("--max-steps", line.verifier.max_steps, "Check this many, then run at full speed")
      ->check(CLI::Range(int64_t{1}, INT64_MAX))
      ->capture_default_str()
      ->needs(verify);
  app.add_flag("--frame-pointers", frame_pointers, "Check a plain frame-pointer walk instead")
      ->needs(verify);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }

  line.profile =
      std::ranges::any_of(profiling, [](const CLI::Option* option) { return option->count() > 0; });
  if (frame_pointers) line.verifier.unwinder = vmp::VerifyOptions::Unwinder::kFramePointers;
  return std::nullopt;
}

// Prints a failure.
template <typename Outcome>
bool Succeeded(const Outcome& outcome) {
  if (!outcome.ok()) std::cerr << outcome.error().message << '\n';
  return outcome.ok();
}

vmp::Result<std::string> ReadScript(const std::string& path) {
  constexpr size_t kMaxSize = size_t{16} << 20;
  std::ifstream in(vmp::cli::PathOfArgument(path), std::ios::binary);
  std::string text;
  for (std::array<char, 4096> block{}; in && text.size() <= kMaxSize;) {
    in.read(block.data(), block.size());
    text.append(block.data(), static_cast<size_t>(in.gcount()));
  }
  if (text.size() > kMaxSize)
    return vmp::InvalidArgument(path + ": a script may be at most 16 MiB");
  if (!in.eof()) return vmp::InvalidArgument(path + ": " + std::generic_category().message(errno));
  return text;
}

// Where malloc cannot be watched, the VM's own heap still can.
bool SampleAllocations(uint64_t interval) {
  return Succeeded(vmp::StartAllocationSampling({.interval = interval})) ||
         Succeeded(vmp::StartAllocationSampling({.interval = interval, .native = false}));
}

bool RunProfiled(Vm& vm, const CommandLine& line) {
  for (const std::string& path : line.outputs) {
    if (!Succeeded(vmp::CheckProfilePath(path))) return false;
  }
  if (!Succeeded(vmp::RegisterThisThread()) || !Succeeded(vmp::StartProfiling(line.profiler)))
    return false;
  if (line.allocation_interval != 0 && !SampleAllocations(line.allocation_interval)) return false;
  const vmp::Status ran = vm.Run();
  vmp::Profile profile = vmp::StopProfiling().value();
  profile.metric = line.metric;

  // The profile of a script that failed is still worth having.
  bool succeeded = Succeeded(ran);
  std::cerr << vmp::Summarize(profile);
  for (const std::string& path : line.outputs) {
    const bool saved = Succeeded(vmp::SaveProfile(profile, path));
    if (saved) std::cerr << "Saved " << path << '\n';
    succeeded = succeeded && saved;
  }
  return succeeded;
}

bool Run(const CommandLine& line) {
  const vmp::Result<std::string> source = ReadScript(line.program);
  if (!Succeeded(source)) return false;
  for (const ToolFlag* tool : line.tools) {
    if (!Succeeded(tool->start())) return false;
  }
  if (line.verify) {
    const auto run = RunVerified(line.program, source.value(), line.vm, line.verifier);
    if (!Succeeded(run)) return false;
    const bool script_succeeded = Succeeded(run->script);
    std::cout << run->report;
    return script_succeeded && run->report.exact();
  }
  auto loaded = Vm::Load(line.program, source.value(), line.vm);
  if (!Succeeded(loaded)) return false;
  // Never destroyed, so that `vmp record` finds the script's objects live at the end.
  static Vm* const vm = loaded.value().release();
  return line.profile ? RunProfiled(*vm, line) : Succeeded(vm->Run());
}

}  // namespace
}  // namespace jit_test_vm

int main(int argc, char** argv) try {
  vmp::cli::UseUtf8Arguments(argc, argv);
  jit_test_vm::CommandLine line;
  if (const std::optional<int> status = Parse(argc, argv, line)) return *status;
  const bool succeeded = Run(line);
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return succeeded ? 0 : jit_test_vm::kExitFailure;
} catch (const std::exception& error) {
  std::cerr << "jit_test_vm: " << error.what() << '\n';
  return jit_test_vm::kExitFailure;
}
