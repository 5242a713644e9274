// Writes a self-contained page from flame_graph.html, flame_graph.js and the profile as JSON. The
// script's ProfileData type describes the JSON.
#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/json.h"
#include "vm_profiler/export/weights.h"

namespace vmp::internal {

// The build generates these, by wrapping each file in a string literal.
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

struct ShownMetric {
  Profile::Metric metric;
  const char* name;
};

std::vector<ShownMetric> MetricsOf(const Profile& profile) {
  using enum Profile::Metric;
  std::vector<ShownMetric> metrics;
  if (profile.clock != Clock::kNone || profile.allocation_interval == 0) {
    metrics.push_back({kTime, profile.clock == Clock::kWall ? "wall time" : "CPU time"});
  }
  if (profile.allocation_interval != 0) {
    metrics.push_back({kAllocatedBytes, "allocated memory"});
    metrics.push_back({kLiveBytes, "live memory"});
  }
  return metrics;
}

std::string ProfileData(const Profile& profile) {
  Json json;
  Interner<Site> sites;
  const auto& stacks = profile.stacks;
  const std::vector<ShownMetric> metrics = MetricsOf(profile);
  json.Object([&] {
    json.Member("program", profile.program);
    json.Objects("metrics", metrics, [&](const ShownMetric& shown) {
      json.Member("name", shown.name);
      json.Member("isBytes", shown.metric != Profile::Metric::kTime);
      json.Member("isDefault", shown.metric == profile.metric);
    });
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
      json.Member("name",
                  NameOrAnonymous(thread.name) + " (" + std::to_string(Raw(thread.id)) + ')');
      json.Member("process", ProcessOf(thread));
      json.Objects("byMetric", metrics, [&](const ShownMetric& shown) {
        std::map<StackIndex, int64_t> weights;
        ForEachWeight(thread, shown.metric,
                      [&weights](StackIndex stack, int64_t weight) { weights[stack] += weight; });
        json.Column("stacks", weights, [](const auto& entry) { return entry.first; });
        json.Column("weights", weights, [](const auto& entry) { return entry.second; });
      });
    });
  });
  return json.Finish();
}

}  // namespace

std::string ToHtml(const Profile& profile) {
  std::string page = kFlameGraphHtml;
  page += R"(<script type="application/json" id="profile">)";
  // Escape every '<', so that a name that contains "</script>" cannot end the element.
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
