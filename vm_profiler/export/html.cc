// A page with the profile, flame_graph.html and flame_graph.js in it. The script's ProfileData
// type describes the JSON.
#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/json.h"

namespace vmp::internal {

// From the build, which wraps each file in a string literal.
extern const char kFlameGraphHtml[];  // NOLINT(modernize-avoid-c-arrays)
extern const char kFlameGraphJs[];    // NOLINT(modernize-avoid-c-arrays)

namespace {

// What the graph draws as one box: a function in one tier.
struct Site {
  FunctionIndex function;
  Tier tier;
  bool inlined;

  auto operator<=>(const Site&) const = default;
};

std::string ProfileData(const Profile& profile) {
  Json json;
  Interner<Site> sites;
  const auto& stacks = profile.stacks;
  json.Object([&] {
    json.Member("program", profile.program);
    json.Member("clock", profile.clock == Clock::kWall ? "wall" : "CPU");
    json.Column("callers", stacks,
                [](const auto& stack) { return static_cast<int32_t>(stack.caller); });
    json.Column("lines", stacks,
                [&](const auto& stack) { return profile[stack.frame].position.line; });
    json.Column("siteOfStack", stacks, [&](const auto& stack) {
      const Profile::Frame& frame = profile[stack.frame];
      return sites({frame.function, frame.tier, frame.inline_depth > 0});
    });
    json.Objects("sites", sites.values(), [&](const Site& site) {
      const Profile::Function& function = profile[site.function];
      json.Member("name", NameOrAnonymous(function.name));
      json.Member("file", FileOrModuleOf(profile, function));
      json.Member("line", function.line);
      json.Member("kind",
                  function.kind == Profile::Function::Kind::kNote ? "note" : ToString(site.tier));
      json.Member("inlined", site.inlined);
    });
    json.Objects("threads", profile.threads, [&](const Profile::Thread& thread) {
      std::map<StackIndex, int64_t> weights;
      for (const Profile::Sample& sample : thread.samples) weights[sample.stack] += sample.weight;
      json.Member("name",
                  NameOrAnonymous(thread.name) + " (" + std::to_string(Raw(thread.id)) + ')');
      json.Column("stacks", weights, [](const auto& entry) { return entry.first; });
      json.Column("weights", weights, [](const auto& entry) { return entry.second; });
    });
  });
  return json.Finish();
}

}  // namespace

std::string ToHtml(const Profile& profile) {
  std::string page = kFlameGraphHtml;
  page += R"(<script type="application/json" id="profile">)";
  // With no '<' left, no name can end the element.
  for (const char byte : ProfileData(profile)) {
    if (byte == '<') {
      page += "\\u003c";
    } else {
      page += byte;
    }
  }
  return page.append("</script>\n<script type=\"module\">\n")
      .append(kFlameGraphJs)
      .append("</script>\n");
}

}  // namespace vmp::internal
