#include <CLI/CLI.hpp>

#include "vm_profiler/cli/channel.h"
#include "vm_profiler/cli/record.h"
#include "vm_profiler/cli/recorder.h"
#include "vm_profiler/cli/sampling_flags.h"
#include "vm_profiler/vmp.h"

namespace vmp::cli {
namespace {

// Returns once the first process has done it.
int SetPaused(pid_t process, bool paused) {
  const Result<Channel*> found = Channel::OpenForProcess(process);
  if (!found.ok()) {
    Say(found.error().message);
    return kExitOwnFailure;
  }
  Channel& channel = *found.value();
  if (!channel.is_open()) {
    Say("that recording has ended");
    return kExitOwnFailure;
  }
  channel.SetPaused(paused);
  const uint32_t before = paused ? 0 : 1;
  channel.program_paused.WaitWhile(before, std::chrono::seconds(5));
  if (channel.program_paused.Get() == before)
    Say("the program has not answered yet; is it stopped?");
  return 0;
}

CLI::Option* AddSeconds(CLI::App& command, const char* name, RecordOptions::Seconds& seconds,
                        const char* help) {
  const auto set = [&seconds, name](double value) {
    if (!std::isgreaterequal(value, 0.01) || value > 1e9)
      throw CLI::ValidationError(name, "needs a number of seconds, 0.01 or more");
    seconds = RecordOptions::Seconds(value);
  };
  return command.add_option_function<double>(name, set, help)->type_name("S");
}

void AddVerifyOptions(CLI::App& verify, RecordOptions& options, internal::BurstOptions& bursts) {
  verify.add_option("--steps", bursts.steps, "Instructions in each burst")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  verify
      .add_option_function<uint32_t>(
          "--gap", [&bursts](uint32_t gap) { bursts.gap = std::chrono::milliseconds(gap); },
          "Mean milliseconds of CPU time between a thread's bursts (10)")
      ->type_name("MS")
      ->check(CLI::Range(0, 60'000));
  verify.add_flag("--frame-pointers", bursts.frame_pointers,
                  "Check a plain frame-pointer walk instead");
  AddSeconds(verify, "--delay", options.delay, "Start after this many seconds");
  AddSeconds(verify, "--duration", options.duration,
             "Check for this many seconds and report; the program runs on");
  verify.footer("The command comes last, after --. For example:\n  vmp verify -- node app.js");
  verify.allow_extras();
}

void AddRecordOptions(CLI::App& record, RecordOptions& options) {
  record.add_option("--hz", options.sampling.hz, "Samples a second, for each thread")
      ->check(CLI::Range(kMinHz, kMaxHz))
      ->capture_default_str();
  sampling_flags::Add(record, options.sampling.clock, options.sampling.allocation_interval,
                      options.metric);
  CLI::Option* delay =
      AddSeconds(record, "--delay", options.delay, "Start after this many seconds");
  AddSeconds(record, "--duration", options.duration,
             "Record for this many seconds and save; the program runs on");
  AddSeconds(record, "--every", options.every,
             "Write a numbered file for each window of this many seconds");
  record.add_flag("--paused", options.paused, "Wait for 'vmp start PID'")->excludes(delay);
  record
      .add_option("-o,--output", options.outputs,
                  "Save as .html (the default), .json or .json.gz (Firefox Profiler), .pb.gz "
                  "(pprof), .cpuprofile or .folded. May be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  record.footer(
      "The command comes last, after --. For example:\n  vmp record -o app.json.gz -- python3 "
      "app.py");
  record.allow_extras();
}

int Main(int argc, char** argv) {
  CLI::App app("Profiles a program's native, interpreted and generated code in one stack.", "vmp");
  app.set_version_flag("--version", "vmp " VMP_VERSION);
  app.require_subcommand(1);
  RecordOptions options;
  CLI::App& record = *app.add_subcommand("record", "Run a command and profile it");
  AddRecordOptions(record, options);
  internal::BurstOptions bursts;
  CLI::App& verify = *app.add_subcommand(
      "verify", "Run a command and check its stacks, a burst of instructions at a time");
  AddVerifyOptions(verify, options, bursts);
  pid_t process = 0;
  CLI::App* start = app.add_subcommand("start", "Begin or resume a recording");
  CLI::App* stop = app.add_subcommand("stop", "Pause a recording");
  for (CLI::App* command : {start, stop}) {
    command->add_option("PID", process, "The program, or its 'vmp record'")
        ->required()
        ->check(CLI::PositiveNumber);
  }

  // What follows -- is the command's, and must reach it untouched.
  char** const dashes = std::find(argv, argv + argc, std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitOwnFailure;
  }
  if (start->parsed() || stop->parsed()) return SetPaused(process, stop->parsed());
  if (verify.parsed()) options.sampling = {.clock = Clock::kNone, .bursts = bursts};
  const CLI::App& chosen = verify.parsed() ? verify : record;
  if (chosen.remaining_size() > 0 || dashes + 1 >= argv + argc) {
    const std::string extra =
        chosen.remaining_size() > 0 ? "unexpected '" + chosen.remaining()[0] + "'; " : "";
    Say(extra + "the usage is: vmp " + chosen.get_name() + " [OPTIONS] -- COMMAND [ARGUMENTS]");
    return kExitOwnFailure;
  }
  options.command.assign(dashes + 1, argv + argc);
  return Record(std::move(options));
}

}  // namespace
}  // namespace vmp::cli

int main(int argc, char** argv) try {
  return vmp::cli::Main(argc, argv);
} catch (const std::exception& error) {
  vmp::cli::Say(error.what());
  return vmp::cli::kExitOwnFailure;
}
