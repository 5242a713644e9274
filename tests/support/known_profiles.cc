#include "tests/support/known_profiles.h"

namespace vmp::test {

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
  uint64_t id = 0;
  for (Profile::Allocation& block : thread.allocations) block.id = AllocationId{++id};
  it.profile().allocation_interval = 4096;
  return it;
}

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

}  // namespace vmp::test
