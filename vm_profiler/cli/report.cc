#include "vm_profiler/cli/report.h"

#include <fstream>
#include <iostream>

#include "vm_profiler/cli/arguments.h"
#include "vm_profiler/cli/sampling_flags.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/cli/view_flags.h"
#include "vm_profiler/export.h"
#include "vm_profiler/export/formats.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/os/files.h"
#include "vm_profiler/report/combine.h"
#include "vm_profiler/report/readers.h"
#include "vm_profiler/report/text_reports.h"

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;
using Metric = Profile::Metric;

void AddSharedOptions(CLI::App& command, ReportOptions& options, const char* help_for_output) {
  command.add_option("-o,--output", options.outputs, help_for_output)
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--top", options.rows, "How many functions to list (20)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000));
  sampling_flags::AddChoice(command, "--metric", options.metric,
                            {{"time", Metric::kTime},
                             {"alloc-bytes", Metric::kAllocatedBytes},
                             {"live-bytes", Metric::kLiveBytes}},
                            "What to show, if the profile has allocations");
  AddViewFlags(command, options.view);
}

Error About(const std::string& path, const Error& error) {
  return {error.code, path + ": " + error.message};
}

Result<Profile> Read(const std::string& path) {
  std::ifstream file(PathOfArgument(path), std::ios::binary);
  if (!file) return About(path, InvalidArgument(std::generic_category().message(errno)));
  if (std::error_code ignored; fs::is_directory(PathOfArgument(path), ignored))
    return About(path, InvalidArgument("it is a directory"));
  Result<Profile> profile = internal::ReadProfile(file);
  if (!profile.ok()) return About(path, profile.error());
  if (profile->program.empty()) profile->program = internal::FileName(path);
  return profile;
}

Result<Profile> Narrow(Profile profile, const ReportOptions& options) {
  profile.metric = options.metric.value_or(profile.metric);
  if (profile.metric != Metric::kTime && profile.allocation_interval == 0)
    return InvalidArgument("the profile has no allocations");
  if (profile.metric == Metric::kTime && profile.clock == Clock::kNone)
    return InvalidArgument("the profile has only allocations");
  return options.view == View() ? std::move(profile) : ApplyView(profile, options.view);
}

// A view drops data, so it must not be saved over the only copy.
Status CheckOutputs(const ReportOptions& options) {
  for (const std::string& output : options.outputs) {
    if (Status writable = CheckProfilePath(output); !writable.ok()) return writable;
    for (const std::string& input : options.inputs) {
      if (std::error_code ignored;
          fs::equivalent(PathOfArgument(input), PathOfArgument(output), ignored))
        return InvalidArgument(output + " is one of the files to read. Save under another name");
    }
  }
  return {};
}

// That format repeats a sample for each interval of its weight.
Status CheckFitsDevTools(const Profile& profile) {
  constexpr int64_t kMostIntervals = 50'000'000;
  int64_t weight = 0;
  for (const Profile::Thread& thread : profile.threads) {
    for (const Profile::Sample& sample : thread.samples) weight += sample.weight;
  }
  if (weight / profile.interval.count() <= kMostIntervals) return {};
  return InvalidArgument("a .cpuprofile can hold no more than 50 million samples");
}

Status Print(const Result<std::string>& text) {
  if (!text.ok()) return text.error();
  if (std::cout << text.value() << std::flush) return {};
  return Error{ErrorCode::kSystem, "cannot write to standard output"};
}

Result<std::string> TextOf(const Profile& profile, const ReportOptions& options) {
  constexpr size_t kListings = 5;
  if (options.shows_instructions)
    return internal::ReportInstructions(profile, options.function,
                                        std::min(options.rows, kListings));
  if (!options.function.empty())
    return internal::ReportFunction(profile, options.function, options.rows);
  return internal::ToSummary(profile, options.rows);
}

// What one run lacks, such as the function in focus, is a difference and no error.
Result<Profile> SideBySide(const ReportOptions& options) {
  std::vector<Profile> sides;
  bool has_been_empty = false;
  for (const std::string& path : options.inputs) {
    Result<Profile> whole = Read(path);
    if (!whole.ok()) return whole;
    Result<Profile> viewed = Narrow(whole.value(), options);
    if (viewed.ok()) {
      sides.push_back(std::move(viewed).value());
      continue;
    }
    if (viewed.error().code != ErrorCode::kNotFound || std::exchange(has_been_empty, true))
      return About(path, viewed.error());
    whole->threads.clear();
    whole->metric = options.metric.value_or(whole->metric);
    whole->warnings.insert(About(path, viewed.error()).message);
    sides.push_back(std::move(whole).value());
  }
  return internal::PutSideBySide(std::move(sides[0]), std::move(sides[1]), options.normalizes);
}

}  // namespace

CLI::App& AddReportCommand(CLI::App& app, ReportOptions& options) {
  CLI::App& report = *app.add_subcommand("report", "Summarize, merge or convert saved profiles");
  report.add_option("FILE", options.inputs, "pprof files or folded stacks")->required();
  report
      .add_option("--function", options.function, "Show this function's lines, callers and callees")
      ->type_name("FUNCTION");
  report.add_flag("--instructions", options.shows_instructions,
                  "Show the hottest machine code, or that of --function. It needs a recording with "
                  "--keep-code");
  AddSharedOptions(report, options, "Save in the format of this file's extension. May be repeated");
  return report;
}

CLI::App& AddDiffCommand(CLI::App& app, ReportOptions& options) {
  CLI::App& diff = *app.add_subcommand("diff", "Show what changed between two saved profiles");
  diff.add_option("FILES", options.inputs, "BEFORE and AFTER, as pprof files or folded stacks")
      ->required()
      ->expected(2);
  diff.add_flag("--normalize", options.normalizes,
                "Scale BEFORE to the same total, to compare runs of different lengths");
  AddSharedOptions(diff, options,
                   "Save a differential flame graph as .html, or its stacks as .folded");
  return diff;
}

Status Report(const ReportOptions& options) {
  if (Status checked = CheckOutputs(options); !checked.ok()) return checked;
  std::vector<Profile> profiles;
  for (const std::string& path : options.inputs) {
    Result<Profile> read = Read(path);
    if (!read.ok()) return read.error();
    profiles.push_back(std::move(read).value());
  }
  Result<Profile> profile = internal::MergeProfiles(std::move(profiles));
  if (profile.ok()) profile = Narrow(std::move(profile).value(), options);
  if (!profile.ok()) return profile.error();

  for (const std::string& output : options.outputs) {
    Status saved = FormatForPath(output).value() == Format::kCpuProfile
                       ? CheckFitsDevTools(profile.value())
                       : Status();
    if (saved.ok()) saved = SaveProfile(profile.value(), output);
    if (!saved.ok()) return saved;
    Say("saved " + output);
  }
  return Print(TextOf(profile.value(), options));
}

Status Diff(const ReportOptions& options) {
  if (Status checked = CheckOutputs(options); !checked.ok()) return checked;
  for (const std::string& output : options.outputs) {
    if (const Format format = FormatForPath(output).value();
        format != Format::kHtml && format != Format::kFolded)
      return InvalidArgument("a difference can be saved only as .html or .folded, and not as " +
                             output);
  }
  const Result<Profile> both = SideBySide(options);
  if (!both.ok()) return both.error();
  for (const std::string& output : options.outputs) {
    const bool is_page = FormatForPath(output).value() == Format::kHtml;
    Status saved = internal::ReplaceWholeFile(output, [&](std::ostream& out) {
      out << (is_page ? internal::ToDifferentialHtml(both.value())
                      : internal::ToDifferentialFolded(both.value()));
      return out.flush() ? Status() : Error{ErrorCode::kSystem, "the output stream failed"};
    });
    if (!saved.ok()) return saved;
    Say("saved " + output);
  }
  return Print(internal::ReportDifference(both.value(), options.rows));
}

}  // namespace vmp::cli
