// Hand-built profiles, whose every figure is known.
#pragma once

#include <filesystem>

#include "vm_profiler/export.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::test {

using namespace std::chrono_literals;

class Fixture : public internal::ProfileBuilder {
 public:
  Fixture() {
    profile().program = "toy";
    profile().process_id = 100;
    profile().interval = 1ms;
    profile().duration = 100ms;
    profile().start_time += 1'700'000'000s;
  }

  StackIndex Push(StackIndex caller, Tier tier, const std::vector<SourceFrame>& frames,
                  uint64_t address = 0) {
    const ModuleIndex module =
        address != 0 ? AddModule({"/bin/toy", {0xab, 0xcd}}) : ModuleIndex::kNone;
    return AddStack(caller, AddFrames(frames, tier, Provenance::kVm, module, address));
  }

  void Sample(Profile::Thread& thread, StackIndex stack, int count,
              const Profile::LabelSet& labels = {}) {
    for (int i = 0; i < count; ++i) {
      thread.samples.push_back({.time = 1ms * std::ssize(thread.samples),
                                .weight = 1'000'000,
                                .stack = stack,
                                .labels = AddLabelSet(labels),
                                .cpu_time = 500us});
    }
  }

  void Save(const std::filesystem::path& stem,
            std::initializer_list<const char*> extensions = {".folded", ".html", ".json",
                                                             ".json.gz", ".pb.gz", ".cpuprofile"}) {
    for (const char* extension : extensions)
      SaveProfile(profile(), stem.string() + extension).OrAbort();
  }
};

// main > run > sum (6 ms baseline, 4 optimized) > square (inlined, 20), and 10 ms in another
// thread.
Fixture Known();

// The same, with 3 KiB of arrays that stay live, 8 KiB that do not, and 1 KiB from before.
Fixture WithAllocations();

// One stack of 5 ms. Each name is also used for everything else that has one.
Fixture OddNames();

}  // namespace vmp::test
