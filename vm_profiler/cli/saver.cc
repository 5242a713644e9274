#include "vm_profiler/cli/saver.h"

#include <algorithm>
#include <filesystem>

#include "vm_profiler/cli/own_limits.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/export.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/os/files.h"

namespace vmp::cli {
namespace {

namespace fs = std::filesystem;

// "out/p.json.gz" and ".7" give "out/p.7.json.gz".
std::string WithInfix(const std::string& path, const std::string& infix) {
  size_t extension = path.rfind('.');
  if (!FormatForPath(path.substr(extension)).ok()) extension = path.rfind('.', extension - 1);
  return std::string(path).insert(extension, infix);
}

bool HasStacks(const Profile& profile) {
  return std::ranges::any_of(profile.frames, [&profile](const Profile::Frame& frame) {
    return profile[frame.function].kind != Profile::Function::Kind::kNote;
  });
}

std::string SummaryOf(const Profile& profile) {
  if (profile.threads.empty() && profile.allocation_interval == 0)
    return "No samples: the program used less time than one interval while recording.\n";
  return Summarize(profile);
}

}  // namespace

Status ChooseOutputs(const std::string& program, RecordOptions& options) {
  if (options.outputs.empty() && !options.bursts) {
    const int64_t id = options.process != 0 ? options.process : Raw(internal::ThisProcessId());
    options.outputs = {std::string(internal::FileName(program)) + '-' + std::to_string(id) +
                       ".html"};
    options.merge = true;
  }
  for (const std::string& output : options.outputs) {
    if (Status writable = CheckProfilePath(output); !writable.ok()) return writable;
  }
  return {};
}

void Saver::Save(std::vector<Profile> processes, bool is_last, std::vector<std::string> problems) {
  // A thread that cannot be started takes its arguments with it, so they are held elsewhere.
  const auto save = std::make_shared<std::packaged_task<void()>>(
      [this, is_last, previous = std::move(last_), processes = std::move(processes),
       problems = std::move(problems)]() mutable {
        if (previous.valid()) previous.get();
        try {
          SaveWindow(std::move(processes), is_last);
        } catch (const std::exception& error) {
          Say("cannot save a profile: " + Explain(error));
        }
        for (const std::string& problem : problems) Say("not all was recorded: " + problem);
      });
  try {
    last_ = std::async(std::launch::async, [save] { (*save)(); });
  } catch (const std::system_error&) {
    (*save)();
  }
}

void Saver::Wait() {
  if (last_.valid()) last_.wait();
}

void Saver::SaveWindow(std::vector<Profile> processes, bool is_last) {
  ++window_number_;
  internal::NameNativeCode(processes, symbolizers_);
  for (Profile& process : processes) process.metric = options_.metric;
  std::optional<Profile> whole;
  if (options_.merge || (is_last && processes.size() > 1))
    whole = internal::JoinProcesses(processes);

  if (is_last) {
    if (options_.every > RecordOptions::Seconds::zero()) Say("the last window:");
    std::cerr << SummaryOf(whole ? *whole : processes.back());
  } else {
    for (const Profile& process : processes) SayNewWarnings(process);
  }
  for (const std::string& output : options_.outputs) {
    for (const Profile& process : std::span(processes).first(processes.size() - 1)) {
      if (!options_.merge && HasStacks(process)) SaveFile(process, output, /*is_side_file=*/true);
    }
    SaveFile(options_.merge && whole ? *whole : processes.back(), output, /*is_side_file=*/false);
  }
  constexpr size_t kManyProcesses = 5;
  if (is_last && !options_.merge && processes.size() >= kManyProcesses)
    Say("--merge would save all the processes in one file");
}

void Saver::SayNewWarnings(const Profile& profile) {
  for (const std::string& warning : profile.warnings) {
    if (warnings_said_.insert(warning).second) Say("warning: " + warning);
  }
}

void Saver::SaveFile(const Profile& profile, const std::string& output, bool is_side_file) const {
  std::string infix = is_side_file ? ".pid" + std::to_string(profile.process_id) : "";
  if (options_.every > RecordOptions::Seconds::zero()) {
    const std::string number = std::to_string(window_number_);
    infix.append(".").append(4 - std::min<size_t>(number.size(), 4), '0').append(number);
  }
  std::string path = WithInfix(output, infix);
  Status saved = SaveProfile(profile, path);
  if (!saved.ok()) {
    Say(saved.error().message);
    const Result<std::string> directory = internal::MakeTemporaryDirectory();
    if (!directory.ok()) {
      Say("the profile is lost: " + directory.error().message);
      return;
    }
    path = directory.value() + '/' + internal::ToUtf8(internal::PathFromUtf8(path).filename());
    saved = SaveProfile(profile, path);
    if (std::error_code ignored; !saved.ok())
      fs::remove(internal::PathFromUtf8(directory.value()), ignored);
  }
  const std::string whose = is_side_file ? " (" + internal::OneLineName(profile.program) + ')' : "";
  Say(saved.ok() ? "saved " + path + whose : "the profile is lost: " + saved.error().message);
}

}  // namespace vmp::cli
