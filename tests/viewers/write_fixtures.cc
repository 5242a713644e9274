// Usage: write_fixtures DIRECTORY
// Writes hand-built profiles, whose every figure is known, in each format.
#include <filesystem>

#include "vm_profiler/export.h"
#include "vm_profiler/profile/profile_builder.h"

namespace {

using namespace std::chrono_literals;
using namespace vmp;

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
Fixture Known() {
  const SourceFunction sum{"sum", "app.js", 4};
  Fixture it;
  const StackIndex main =
      it.Push(StackIndex::kNone, Tier::kNative, {{{"main", "toy.c", 1}, {3}}}, 0x1010);
  const StackIndex run = it.Push(main, Tier::kInterpreted, {{{"run", "app.js", 7}, {8}}});
  const StackIndex square =
      it.Push(run, Tier::kOptimized, {{sum, {5}}, {{"square", "app.js", 1}, {2}}});
  Profile::Thread& first = it.AddThread(ThreadId{100}, 0, "main");
  it.Sample(first, it.Push(run, Tier::kBaseline, {{sum, {5}}}), 6, {{"isolate", "a"}});
  it.Sample(first, it.Push(run, Tier::kOptimized, {{sum, {6}}}), 4, {{"isolate", "a"}});
  it.Sample(first, square, 20, {{"isolate", "b"}});
  first.markers = {{"Compile", "sum", 2ms, 5ms},
                   {"Deoptimize", "square", 16ms, std::nullopt, square}};
  it.Sample(it.AddThread(ThreadId{101}, 0, "helper"),
            it.Push(StackIndex::kNone, Tier::kNative,
                    {{{"compile", "toy.c", 20}, {21}}, {{"emit", "toy.c", 10}, {12}}}, 0x2020),
            10);
  it.profile().counters["heap"] = {CounterUnit::kBytes,
                                   {{1ms, 4096}, {10ms, 12'288}, {20ms, 8192}}};
  it.profile().script_sources["app.js"] = std::make_shared<const std::string>(
      "function square(x) {\n  return x * x;\n}\nfunction sum(n) {\n  square(n);\n}\n");
  return it;
}

// The same, with 3 KiB of arrays that stay live, 8 KiB that do not, and 1 KiB from before.
Fixture WithAllocations() {
  Fixture it = Known();
  Profile::Thread& thread = it.profile().threads[0];
  const StackIndex sum = thread.samples.front().stack;
  const StackIndex square = thread.samples.back().stack;
  thread.allocations = {{.size = 1024, .stack = square, .carried_over = true},
                        {.time = 1ms,
                         .size = 32,
                         .count = 96,
                         .stack = sum,
                         .type = it.AddType("Array"),
                         .heap = Profile::Heap::kManaged},
                        {.time = 2ms, .freed_at = 9ms, .size = 4096, .count = 2, .stack = square}};
  it.profile().allocation_interval = 4096;
  return it;
}

// One stack of 5 ms. Each name is also used for everything else that has one.
Fixture OddNames() {
  const std::vector<std::string> names = {"a;b",
                                          R"(say "hi" \ 'there')",
                                          "</script><img src=x onerror=alert(1)><!--",
                                          std::string("bell\a\n\0.", 8),
                                          "bad\xff\xc3",
                                          "",
                                          "<lambda>",
                                          std::string(65'536, 'n')};
  Fixture it;
  StackIndex stack = StackIndex::kNone;
  Profile::Thread& thread = it.AddThread(ThreadId{100}, 0, names[2]);
  Profile::LabelSet labels;
  for (const std::string& name : names) {
    stack = it.Push(stack, Tier::kBaseline, {{{name, name, 1}, {2}}});
    thread.markers.push_back({name, name});
    thread.allocations.push_back(
        {.size = 1, .stack = stack, .type = it.AddType(name), .heap = Profile::Heap::kManaged});
    it.profile().counters[name].points = {{}};
    it.profile().script_sources[name] = std::make_shared<const std::string>(name);
    if (!name.empty()) labels[name.substr(0, 255)] = name.substr(0, 255);
  }
  it.profile().program = names[2];
  it.profile().allocation_interval = 1;
  it.Sample(thread, stack, 5, labels);
  return it;
}

// A tree of 111,111 nodes, with ten callees each.
Fixture Large() {
  Fixture it;
  std::vector<StackIndex> level = {it.Push(StackIndex::kNone, Tier::kNative, {{{"main"}}})};
  for (int depth = 0; depth < 5; ++depth) {
    std::vector<StackIndex> next;
    next.reserve(level.size() * 10);
    for (size_t i = 0; i < level.size() * 10; ++i) {
      next.push_back(it.Push(level[i / 10], static_cast<Tier>(i % 5),
                             {{{std::to_string(i % 5000), "big.js"}}}));
    }
    level = std::move(next);
  }
  Profile::Thread& thread = it.AddThread(ThreadId{100}, 0, "main");
  for (const StackIndex leaf : level) it.Sample(thread, leaf, 1);
  return it;
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path directory = argc > 1 ? argv[1] : ".";
  Known().Save(directory / "known");
  WithAllocations().Save(directory / "heap");
  OddNames().Save(directory / "odd");
  Fixture().Save(directory / "empty");
  Large().Save(directory / "large", {".html"});
}
