#include "vm_profiler/cli/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "vm_profiler/cli/channel.h"
#include "vm_profiler/cli/program_check.h"
#include "vm_profiler/export.h"
#include "vm_profiler/native/module_loading.h"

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

// The system's name for it, which the program may have set since the thread began.
void NameThread(const Profile& profile, Profile::Thread& thread, std::string& last_known) {
  std::ifstream comm(fs::path("/proc") / std::to_string(profile.process_id) / "task" /
                     std::to_string(Raw(thread.id)) / "comm");
  if (std::string name; std::getline(comm, name)) last_known = name;
  thread.name = last_known.empty() ? profile.program : last_known;
}

}  // namespace

void Say(const std::string& message) { std::cerr << "vmp: " + message + '\n'; }

void Recorder::NoteFile(const std::string& path, std::span<const uint8_t> file) {
  std::error_code ignored;
  if (!HasOwnProfiler(path, file) ||
      !files_with_own_profiler_.insert(fs::weakly_canonical(path, ignored)).second)
    return;
  Say(path +
      " has vm_profiler linked statically, so its code map cannot be shared and its script frames "
      "will not show. "
      "Link it against libvm_profiler.so.");
}

void Recorder::Add(MessageKind kind, Profile message) {
  for (Profile::Module& module : message.modules) {
    const auto [entry, is_new] = files_.try_emplace({module.path, module.build_id});
    if (is_new) {
      entry->second = std::make_shared<const internal::Mapping>(
          internal::OpenModuleFile(module.path, module.build_id));
      NoteFile(module.path, entry->second->bytes());
    }
    module.file = entry->second;
  }
  Process& process = processes_[message.process_id];
  for (const auto& [file, text] : message.script_sources) process.sources[file] = text;
  message.script_sources = process.sources;
  std::erase_if(message.threads, [](const Profile::Thread& thread) {
    return thread.samples.empty() && thread.markers.empty() && thread.allocations.empty() &&
           thread.failure.empty() && thread.counts.interrupts == 0;
  });
  for (Profile::Thread& thread : message.threads) {
    thread.serial = 0;  // The main thread stays the same one across exec.
    if (thread.name == kUnnamedThread) NameThread(message, thread, process.thread_names[thread.id]);
  }
  // An exec has taken the last program's memory with it.
  if (internal::ProfileBuilder& window = process.window.builder();
      kind == MessageKind::kFirstOfProgram)
    window.FreeAll(window.profile().duration);
  process.window.Add(message);
  process.left_by_exec = kind == MessageKind::kBeforeExec;
}

std::vector<Profile> Recorder::TakeWindow(bool is_last) {
  // The program's own file comes last, and is written even if it is empty.
  std::vector<Profile> profiles;
  for (auto& [id, process] : processes_) {
    process.thread_names.clear();
    Profile profile = std::exchange(process.window, {}).Finish();
    profile.process_id = id;
    profile.metric = metric_;
    if (!is_last && !process.left_by_exec)
      internal::CarryOverLiveBlocks(profile, process.window.builder());
    if (id == program_ || outputs_.empty() || HasStacks(profile))
      profiles.push_back(std::move(profile));
  }
  std::ranges::stable_partition(
      profiles, [this](const Profile& profile) { return profile.process_id != program_; });
  std::erase_if(processes_,
                [](const auto& entry) { return kill(static_cast<pid_t>(entry.first), 0) != 0; });

  for (Profile& profile : profiles) {
    internal::ProfileMerger namer;
    namer.Add(profile, {.symbolizers = &symbolizers_});
    profile = std::move(namer).Finish();
  }
  return profiles;
}

void Recorder::EndWindow(bool is_last) {
  for (const Profile& profile : TakeWindow(is_last)) {
    if (is_last && profile.process_id == program_) {
      if (numbers_windows_) Say("the last window:");
      std::cerr
          << (profile.threads.empty() && profile.allocation_interval == 0
                  ? "No samples: the program used less time than one interval while recording.\n"
                  : Summarize(profile));
    }
    for (const std::string& output : outputs_) Save(profile, output);
  }
  ++window_number_;
}

void Recorder::Save(const Profile& profile, const std::string& output) const {
  std::string infix =
      profile.process_id == program_ ? "" : ".pid" + std::to_string(profile.process_id);
  if (numbers_windows_) {
    const std::string number = std::to_string(window_number_);
    infix.append(".").append(4 - std::min<size_t>(number.size(), 4), '0').append(number);
  }
  std::string path = WithInfix(output, infix);
  Status saved = SaveProfile(profile, path);
  if (!saved.ok()) {
    Say(saved.error().message);
    std::error_code ignored;
    std::string directory = fs::temp_directory_path(ignored) / "vmp-XXXXXX";
    if (mkdtemp(directory.data()) == nullptr) return;
    path = directory / fs::path(path).filename();
    saved = SaveProfile(profile, path);
  }
  const std::string whose = profile.process_id == program_ ? "" : " (" + profile.program + ')';
  Say(saved.ok() ? "saved " + path + whose : saved.error().message);
}

}  // namespace vmp::cli
