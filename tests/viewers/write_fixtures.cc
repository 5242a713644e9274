// Usage: write_fixtures DIRECTORY
// Writes hand-built profiles in each format.
#include <random>

#include "tests/support/known_profiles.h"

namespace {

using namespace vmp;
using namespace vmp::test;

// A million samples, at random over a tree of 111,111 nodes that have ten callees each.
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
  std::mt19937 random(1);
  for (int i = 0; i < 1'000'000; ++i) it.Sample(thread, level[random() % level.size()], 1);
  it.profile().duration = 1000s;
  return it;
}

// One stack, 60 deep, of names that are hard to shorten.
Fixture LongNames() {
  Fixture it;
  Profile::Thread& thread = it.AddThread(ThreadId{100}, 0, "main");
  std::string family;
  for (int i = 0; i < 200; ++i) family += "\U0001F468\u200D\U0001F469\u200D\U0001F467";
  StackIndex stack = it.Push(StackIndex::kNone, Tier::kBaseline, {{{family}}});
  const std::string scope(300, 's');
  stack = it.Push(stack, Tier::kNative,
                  {{{"std::vector<int> " + scope + "::Table<int>::Grow(int) const"}}});
  for (int depth = 2; depth < 60; ++depth) {
    stack = it.Push(stack, Tier::kBaseline,
                    {{{"f" + std::to_string(depth), "a.js", 1}, {depth % 2 == 0 ? 0U : 7U}}});
    it.Sample(thread, stack, 1);
  }
  return it;
}

}  // namespace

int main(int argc, char** argv) {
  const std::filesystem::path directory = argc > 1 ? argv[1] : ".";
  Known().Save(directory / "known");
  WithAllocations().Save(directory / "heap");
  OddNames().Save(directory / "odd");
  Fixture().Save(directory / "empty");
  LongNames().Save(directory / "long", {".html"});
  Large().Save(directory / "large", {".html"});
}
