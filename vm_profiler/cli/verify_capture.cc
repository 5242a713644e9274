#include <sys/wait.h>

#include "vm_profiler/channel/wire.h"
#include "vm_profiler/cli/capture.h"
#include "vm_profiler/cli/program_check.h"
#include "vm_profiler/cli/recorder.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/cli/verify_report.h"
#include "vm_profiler/export/warnings.h"
#include "vm_profiler/images/image.h"
#include "vm_profiler/outside/problems.h"
#include "vm_profiler/outside/system/agent_reader.h"

namespace vmp::cli {
namespace {

using namespace std::chrono_literals;
using internal::AgentEvent;
using internal::EventKind;
using std::chrono::nanoseconds;

// The agents do the checking, and send their findings ten times a second.
class VerifyCapture final : public Capture {
 public:
  VerifyCapture(const RecordOptions& options, Subject subject)
      : subject_(std::move(subject)), recorder_(subject_.process) {
    subject_.channel.settings = {.clock = Clock::kNone, .bursts = options.bursts};
    agents_ = std::make_unique<internal::AgentReader>(subject_.channel.events, inbox_, [] {});
  }

  nanoseconds Poll() override {
    if (!agents_) return nanoseconds::max();
    agents_->BeginPass();
    for (const internal::Report& report : inbox_.TakeUpTo(nanoseconds::max()))
      Take(AgentEvent::Parse(std::get<internal::AgentSpoke>(report.what).event));
    agents_->EndPass();
    return 50ms;
  }

  void CollectChildren() override {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child != subject_.process) continue;
      is_alive_ = false;
      subject_.on_ended(status);
    }
  }
  bool is_first_process_alive() const override { return is_alive_; }
  bool is_any_process_alive() const override { return is_alive_; }

  void EndWindow() override {}

  void Finish(bool has_program_ended, nanoseconds /*time_used*/) override {
    subject_.channel.SetPaused(true);
    if (!has_program_ended) std::this_thread::sleep_for(300ms);  // Lets the last findings arrive.
    subject_.channel.Close();
    Poll();
    agents_.reset();
    if (!has_had_agent_) problems_.Add("the verifier was never loaded into the program");
    for (const std::string& problem : problems_.Lines()) Say("not all was recorded: " + problem);
    std::vector<Profile> findings = recorder_.TakeWindow([](internal::ProcessId) { return false; });
    internal::Symbolizers symbolizers;
    internal::NameNativeCode(findings, symbolizers);
    // These samples are verdicts and not stacks, so only the other warnings apply.
    Profile whole = internal::JoinProcesses(findings);
    whole.threads.clear();
    std::cerr << VerifyReportOf(findings) << internal::WarningLines(whole);
  }

 private:
  void Take(const std::optional<AgentEvent>& event) {
    const EventKind kind = event ? event->header.kind : EventKind::kFindings;
    has_had_agent_ |= kind == EventKind::kProgramStarted;
    if (event && kind == EventKind::kProblem) problems_.Add(std::string(event->Text(0)));
    if (kind != EventKind::kFindings) return;
    std::optional<Profile> findings = event ? Decode(event->Text(0)) : std::nullopt;
    if (!findings) {
      problems_.Add("some findings were damaged on the way");
      return;
    }
    for (Profile::Module& module : findings->modules) module.file = FileOf(module);
    recorder_.Add(internal::Continuity::kSameProgram, std::move(*findings));
  }

  // A file is opened when it is first mentioned, since it may be deleted soon after.
  std::shared_ptr<const internal::Image> FileOf(const Profile::Module& module) {
    auto& file = files_[internal::KeyOf(module)];
    if (file != nullptr) return file;
    file = internal::OpenImageFile(module.path, module.build_id);
    if (HasOwnProfiler(module.path, file->file())) {
      problems_.Add(module.path +
                    " has vm_profiler linked statically, so its code map cannot be shared. Link it "
                    "against libvm_profiler.so");
    }
    return file;
  }

  const Subject subject_;
  Recorder recorder_;
  internal::Problems problems_;
  internal::Inbox inbox_;
  std::unique_ptr<internal::AgentReader> agents_;  // Null once the check has ended.
  std::map<internal::ModuleKey, std::shared_ptr<const internal::Image>> files_;
  bool is_alive_ = true;
  bool has_had_agent_ = false;
};

}  // namespace

std::unique_ptr<Capture> Capture::ForVerifying(const RecordOptions& options, Subject subject) {
  return std::make_unique<VerifyCapture>(options, std::move(subject));
}

}  // namespace vmp::cli
