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

// A label of the VM's own keeps its value.
void AddLabels(const Profile::LabelSet& labels, Profile& profile) {
  if (labels.empty()) return;
  const size_t count = profile.label_sets.size();
  for (size_t i = 0; i < count; ++i) {
    Profile::LabelSet both = profile.label_sets[i];
    both.insert(labels.begin(), labels.end());
    profile.label_sets.push_back(std::move(both));
  }
  const auto relabel = [count](auto& events) {
    for (auto& event : events) event.labels = static_cast<LabelSetIndex>(count + Raw(event.labels));
  };
  for (Profile::Thread& thread : profile.threads) {
    relabel(thread.samples);
    relabel(thread.markers);
    relabel(thread.allocations);
  }
}

// Each process is cut by the view, and those that have nothing in it are left out. If none has,
// they all stay whole, since a mistyped name must not cost the recording.
void ApplyViewToEach(const View& view, std::vector<Profile>& processes) {
  if (view == View()) return;
  const auto start = std::ranges::min_element(processes, {}, &Profile::start_time)->start_time;
  std::vector<Profile> kept;
  Status of_first;
  for (const Profile& process : processes) {
    // The view's times count from the earliest start.
    View own = view;
    const std::chrono::nanoseconds late = process.start_time - start;
    own.from = std::max(view.from - late, std::chrono::nanoseconds(0));
    if (view.to) own.to = *view.to - late;
    Result<Profile> viewed = ApplyView(process, own);
    of_first = viewed.ok() ? Status() : viewed.error();
    if (viewed.ok()) kept.push_back(std::move(viewed).value());
  }
  if (kept.empty()) {
    Say("the view was not applied: " + internal::OneLineName(of_first.error().message));
  } else {
    processes = std::move(kept);
  }
}

std::string SummaryOf(const Profile& profile) {
  if (profile.threads.empty() && profile.allocation_interval == 0)
    return "No samples: the program used less time than one interval while recording.\n";
  return Summarize(profile);
}

}  // namespace

Status PrepareToSave(const std::string& program, RecordOptions& options) {
  if (options.outputs.empty() && !options.bursts) {
    const int64_t id = options.process != 0 ? options.process : Raw(internal::ThisProcessId());
    options.outputs = {std::string(internal::FileName(program)) + '-' + std::to_string(id) +
                       ".html"};
    options.merge = true;
  }
  for (const std::string& output : options.outputs) {
    if (Status writable = CheckProfilePath(output); !writable.ok()) return writable;
  }
  if (options.on_save.empty()) return {};
  const Result<std::shared_ptr<SaveHook>> hook = SaveHook::Start(options.on_save);
  if (!hook.ok()) return hook.error();
  options.save_hook = hook.value();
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
  for (Profile& process : processes) {
    process.metric = options_.metric;
    AddLabels(options_.labels, process);
  }
  ApplyViewToEach(options_.view, processes);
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
  if (saved.ok() && options_.save_hook) options_.save_hook->Add(path);
}

}  // namespace vmp::cli
