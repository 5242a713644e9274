#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>

#include "jit_test_vm/runtime/vm.h"
#include "jit_test_vm/verify/verified_run.h"
#include "vm_profiler/export.h"
#include "vm_profiler/profiler.h"

namespace jit_test_vm {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

struct CommandLine {
  std::string program;
  VmOptions vm;
  bool profile = false;
  vmp::ProfilerOptions profiler;
  std::vector<std::string> outputs;
  bool verify = false;
  vmp::VerifyOptions verifier{.max_steps = 500'000};
};

// Returns the exit status if there is nothing to run.
std::optional<int> Parse(int argc, char** argv, CommandLine& line) {
  const std::map<std::string, Tiers> tiers = {
      {"interpreter", Tiers::kInterpreter}, {"jit", Tiers::kJit}, {"auto", Tiers::kAuto}};
  std::string tier = "auto";
  std::string clock = "cpu";
  bool frame_pointers = false;

  CLI::App app("Runs a script in the VM that vm_profiler is tested on.", "jit_test_vm");
  app.add_option("PROGRAM", line.program, "The script")->required();
  app.add_option("--tier", tier, "Where functions run")
      ->check(CLI::IsMember(tiers))
      ->capture_default_str();
  const std::array profiling = {
      app.add_option("--hz", line.profiler.hz, "Profile at this rate, and print a summary")
          ->check(CLI::Range(vmp::kMinHz, vmp::kMaxHz))
          ->capture_default_str(),
      app.add_option("--clock", clock,
                     "What to profile. 'wall' interrupts calls such as poll and nanosleep")
          ->check(CLI::IsMember({"cpu", "wall"}))
          ->capture_default_str(),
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

  line.vm.tiers = tiers.at(tier);
  line.profile =
      std::ranges::any_of(profiling, [](const CLI::Option* option) { return option->count() > 0; });
  if (clock == "wall") line.profiler.clock = vmp::Clock::kWall;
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
  std::ifstream in(path, std::ios::binary);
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

bool RunProfiled(Vm& vm, const CommandLine& line) {
  for (const std::string& path : line.outputs) {
    if (!Succeeded(vmp::CheckProfilePath(path))) return false;
  }
  if (!Succeeded(vmp::RegisterThisThread()) || !Succeeded(vmp::StartProfiling(line.profiler)))
    return false;
  const vmp::Status ran = vm.Run();
  const vmp::Profile profile = vmp::StopProfiling().value();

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
  if (line.verify) {
    const auto run = RunVerified(line.program, source.value(), line.vm, line.verifier);
    if (!Succeeded(run)) return false;
    const bool script_succeeded = Succeeded(run->script);
    std::cout << run->report;
    return script_succeeded && run->report.exact();
  }
  const auto vm = Vm::Load(line.program, source.value(), line.vm);
  if (!Succeeded(vm)) return false;
  return line.profile ? RunProfiled(*vm.value(), line) : Succeeded(vm.value()->Run());
}

}  // namespace
}  // namespace jit_test_vm

int main(int argc, char** argv) try {
  jit_test_vm::CommandLine line;
  if (const std::optional<int> status = Parse(argc, argv, line)) return *status;
  const bool succeeded = Run(line);
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return succeeded ? 0 : jit_test_vm::kExitFailure;
} catch (const std::exception& error) {
  std::cerr << "jit_test_vm: " << error.what() << '\n';
  return jit_test_vm::kExitFailure;
}
