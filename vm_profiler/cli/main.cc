#include <CLI/CLI.hpp>

#include "vm_profiler/cli/arguments.h"
#include "vm_profiler/cli/own_limits.h"
#include "vm_profiler/cli/pause.h"
#include "vm_profiler/cli/record.h"
#include "vm_profiler/cli/report.h"
#include "vm_profiler/cli/sampling_flags.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/cli/view_flags.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/vmp.h"

namespace vmp::cli {
namespace {

CLI::Option* AddSeconds(CLI::App& command, const char* name, RecordOptions::Seconds& seconds,
                        const char* help) {
  const bool is_delay = name == std::string_view("--delay");
  const auto set = [&seconds, name, is_delay](double value) {
    if (!std::isgreaterequal(value, is_delay ? 0 : 0.01) || value > 1e9) {
      throw CLI::ValidationError(name, is_delay ? "needs a number of seconds, 0 or more"
                                                : "needs a number of seconds, 0.01 or more");
    }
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
  record.add_option("--hz", options.plan.hz, "Samples a second, for each thread")
      ->check(CLI::Range(kMinHz, kMaxHz))
      ->capture_default_str();
  sampling_flags::Add(record, options.plan.clock, options.plan.allocation_interval, options.metric);
  using enum internal::EngineChoice;
  sampling_flags::AddChoice(record, "--engine", options.plan.engine,
                            {{"auto", kAuto}, {"outside", kOutside}, {"inside", kInside}},
                            "How to sample (auto). 'outside' puts nothing in the program, and "
                            "'inside' samples it by a signal");
  record.add_option("-p,--pid", options.process, "Attach to a running process and its descendants")
      ->type_name("PID")
      ->check(CLI::Range(1, INT32_MAX));
  record.add_flag_callback(
      "--no-jit-switches", [&options] { options.plan.sets_jit_switches = false; },
      "Do not make runtimes such as .NET or HotSpot list their code, which gives it names");
  record.add_flag("--merge", options.merge,
                  "Save all processes in one file. This is the default with no -o");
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
  record.add_flag("--keep-code", options.plan.keeps_code,
                  "Keep the machine code that samples are in, to show its hot instructions");
  AddLabelFlag(record, "--label", "Give every sample this label. May be repeated", options.labels);
  record
      .add_option("--on-save", options.on_save,
                  "Run this for each saved file, with the file as its last argument or as $1")
      ->type_name("COMMAND")
      ->check([](const std::string& command) {
        return CLI::detail::trim_copy(command).empty() ? "needs a command" : "";
      });
  AddViewFlags(record, options.view);
  record.footer(
      "The command comes last, after --. For example:\n  vmp record -o app.json.gz -- python3 "
      "app.py\n  vmp record --pid 1234 --duration 10");
  record.allow_extras();
}

// Returns what is wrong with a combination of options, or null.
const char* FindConflict(const RecordOptions& options) {
  for (const char* own : {"heap", "process", "process_id", "thread", "thread_id", "tier", "type"}) {
    if (options.labels.contains(own))
      return "--label cannot set heap, process, process_id, thread, thread_id, tier or type, which "
             "a profile has already";
  }
  const bool attaches = options.process != 0;
  if (attaches && !options.command.empty()) return "give either --pid or a command, not both";
  if (attaches && options.plan.engine == internal::EngineChoice::kInside)
    return "--engine inside needs a command, since an agent cannot be put into a running process";
  if (options.plan.allocation_interval != 0 &&
      (attaches || options.plan.engine == internal::EngineChoice::kOutside))
    return "--alloc needs an agent in the program, so it cannot go with --pid or --engine outside";
  return nullptr;
}

int ExitStatusOf(const Status& done) {
  if (done.ok()) return 0;
  Say(internal::OneLineName(done.error().message));
  return kExitOwnFailure;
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
  ReportOptions report_options;
  const CLI::App& report = AddReportCommand(app, report_options);
  const CLI::App& diff = AddDiffCommand(app, report_options);
  int process = 0;
  CLI::App* start = app.add_subcommand("start", "Begin or resume a recording");
  CLI::App* stop = app.add_subcommand("stop", "Pause a recording");
  for (CLI::App* command : {start, stop}) {
    command->add_option("PID", process, "The program, or its 'vmp record'")
        ->required()
        ->check(CLI::PositiveNumber);
  }

  // The arguments after -- belong to the command, so the parser must not see them.
  const bool reads_files = argc > 1 && (argv[1] == report.get_name() || argv[1] == diff.get_name());
  char** const dashes =
      reads_files ? argv + argc : std::find(argv, argv + argc, std::string_view("--"));
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitOwnFailure;
  }
  if (reads_files)
    return ExitStatusOf(diff.parsed() ? Diff(report_options) : Report(report_options));
  if (start->parsed() || stop->parsed()) return SetPaused(process, stop->parsed());
  if (verify.parsed()) {
    options.plan = {.engine = internal::EngineChoice::kInside, .clock = Clock::kNone};
    options.bursts = bursts;
  }
  const CLI::App& chosen = verify.parsed() ? verify : record;
  if (dashes != argv + argc) options.command.assign(dashes + 1, argv + argc);
  if (chosen.remaining_size() > 0 || (options.command.empty() && options.process == 0)) {
    const std::string extra =
        chosen.remaining_size() > 0 ? "unexpected '" + chosen.remaining()[0] + "'; " : "";
    Say(extra + "the usage is: vmp " + chosen.get_name() + " [OPTIONS] -- COMMAND [ARGUMENTS]" +
        (verify.parsed() ? "" : ", or vmp record [OPTIONS] --pid PID"));
    return kExitOwnFailure;
  }
  if (const char* conflict = FindConflict(options)) {
    Say(conflict);
    return kExitOwnFailure;
  }
  return Record(std::move(options));
}

}  // namespace
}  // namespace vmp::cli

int main(int argc, char** argv) try {
  vmp::cli::UseUtf8Arguments(argc, argv);
  return vmp::cli::Main(argc, argv);
} catch (const std::exception& error) {
  vmp::cli::Say(vmp::cli::Explain(error));
  return vmp::cli::kExitOwnFailure;
}
