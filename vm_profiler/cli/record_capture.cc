#include "vm_profiler/cli/capture.h"
#include "vm_profiler/cli/recorder.h"
#include "vm_profiler/cli/saver.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/outside/engine.h"

namespace vmp::cli {
namespace {

using internal::Engine;
using internal::ProcessId;
using std::chrono::nanoseconds;

class RecordCapture final : public Capture {
 public:
  RecordCapture(const RecordOptions& options, Subject subject)
      : options_(options),
        subject_(std::move(subject)),
        recorder_(subject_.process),
        saver_(options) {}

  Status Begin() {
    const ProcessId first{subject_.process};
    Result<std::unique_ptr<Engine>> engine =
        Engine::Create({.plan = options_.plan,
                        .process = first,
                        .is_launched = subject_.is_launched,
                        .channel = &subject_.channel,
                        .deliver = std::bind_front(&Recorder::Add, &recorder_),
                        .on_child_ended =
                            [this, first](ProcessId child, int wait_status) {
                              if (child == first && subject_.is_launched)
                                subject_.on_ended(wait_status);
                            },
                        .say = Say});
    if (!engine.ok()) return engine.error();
    engine_ = std::move(engine).value();
    return {};
  }

  nanoseconds Poll() override { return engine_->Poll(); }
  void CollectChildren() override { has_children_ = engine_->CollectChildren(); }
  void LetThreadsGo() override { engine_->FinishStops(); }
  bool is_first_process_alive() const override {
    return engine_->IsFollowing(ProcessId{subject_.process});
  }
  bool is_any_process_alive() const override {
    return subject_.is_launched ? has_children_ : engine_->process_count() > 0;
  }

  void EndWindow() override {
    engine_->EndWindow();
    saver_.Save(recorder_.TakeWindow([this](ProcessId id) { return engine_->IsFollowing(id); }),
                /*is_last=*/false);
  }

  void Finish(bool has_program_ended, nanoseconds time_used) override {
    std::vector<std::string> problems =
        engine_->Finish(has_program_ended && options_.duration.count() == 0, time_used);
    saver_.Save(recorder_.TakeWindow([](ProcessId) { return false; }), /*is_last=*/true,
                std::move(problems));
  }

 private:
  const RecordOptions& options_;
  const Subject subject_;
  Recorder recorder_;
  Saver saver_;
  std::unique_ptr<Engine> engine_;
  bool has_children_ = true;
};

}  // namespace

Result<std::unique_ptr<Capture>> Capture::ForRecording(const RecordOptions& options,
                                                       Subject subject) {
  auto capture = std::make_unique<RecordCapture>(options, std::move(subject));
  if (Status begun = capture->Begin(); !begun.ok()) return begun.error();
  return std::unique_ptr<Capture>(std::move(capture));
}

}  // namespace vmp::cli
