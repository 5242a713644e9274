// Writes a self-contained page from the files in page/, and the profile as JSON. The ProfileData
// type in page/data.js describes the JSON.
#include <algorithm>

#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/hot_instructions.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/json.h"
#include "vm_profiler/export/warnings.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/profile/function_names.h"
#include "vm_profiler/profile/stack_views.h"

namespace vmp::internal {

// The build generates these, by wrapping the files in string literals.
extern const char kPageHtml[];    // NOLINT(modernize-avoid-c-arrays)
extern const char kPageScript[];  // NOLINT(modernize-avoid-c-arrays)

namespace {

using std::chrono::nanoseconds;
using Kind = Profile::Function::Kind;
using Metric = Profile::Metric;

// A frame, less what the page does not show.
struct Site {
  FunctionIndex function;
  Tier tier;
  bool inlined;
  uint32_t line;

  auto operator<=>(const Site&) const = default;
};

struct ShownMetric {
  Metric metric;
  std::string name;
  const char* unit;
};

std::vector<ShownMetric> MetricsOf(const Profile& profile) {
  using enum Metric;
  if (!profile.counted_unit.empty()) return {{kTime, profile.counted_unit, "count"}};
  std::vector<ShownMetric> metrics;
  if (profile.clock != Clock::kNone || profile.allocation_interval == 0)
    metrics.push_back({kTime, profile.clock == Clock::kWall ? "wall time" : "CPU time", "time"});
  if (profile.allocation_interval != 0) {
    metrics.push_back({kAllocatedBytes, "allocated memory", "bytes"});
    metrics.push_back({kLiveBytes, "live memory", "bytes"});
  }
  return metrics;
}

// The page can pick a stretch of time in steps of this, which is a round number. Finer steps would
// make the file grow with the samples, rather than with the stacks.
nanoseconds StepOfTime(const Profile& profile) {
  constexpr int kMostSteps = 100;
  for (nanoseconds decade = std::chrono::milliseconds(1);; decade *= 10) {
    for (const int factor : {1, 2, 5}) {
      if (profile.duration / kMostSteps <= decade * factor) return decade * factor;
    }
  }
}

std::string WhyEmpty(const Profile& profile) {
  for (const Profile::Thread& thread : profile.threads) {
    if (!thread.failure.empty()) return "A thread could not be sampled: " + thread.failure + '.';
  }
  return std::string("No thread ran for as long as one sampling interval while it was recorded.") +
         (profile.threads.empty() ? " A VM that embeds the profiler must register its threads."
                                  : "");
}

class PageData {
 public:
  PageData(const Profile& profile, bool is_difference)
      : profile_(profile), is_difference_(is_difference) {}

  std::string Write() && {
    // This copy gains the frames and the note that the view of scripts needs.
    Profile scripts{
        .functions = profile_.functions, .frames = profile_.frames, .stacks = profile_.stacks};
    const StackMap script_stacks =
        HasScriptFrames(profile_) ? KeepScriptFrames(scripts) : StackMap();
    json_.Object([&] {
      WriteHeading();
      json_.ObjectMember("all", [&] { WriteStacks(profile_); });
      json_.ObjectMember("scripts",
                         [&] { WriteStacks(script_stacks.empty() ? Profile() : scripts); });
      json_.Member("scriptStacks", script_stacks);
      WriteSites();
      WriteFunctions(scripts.functions);
      json_.Objects("threads", profile_.threads,
                    [this](const auto& thread) { WriteThread(thread); });
      json_.Column("labelSets", profile_.label_sets, [](const Profile::LabelSet& labels) {
        std::vector<std::string> texts;
        for (const auto& [key, value] : labels)
          texts.push_back(std::string(key).append("=").append(value));
        return texts;
      });
      WriteListings();
    });
    return json_.Finish();
  }

 private:
  void WriteHeading() {
    json_.Member("program", profile_.program);
    json_.Member("isDifference", is_difference_);
    json_.Member("whyEmpty", WhyEmpty(profile_));
    json_.Member("warnings", WarningLines(profile_));
    json_.Member("interval", profile_.interval.count());
    json_.Member("step", step_.count());
    json_.Member("stepCount", step_count_);
    json_.Objects("metrics", metrics_, [&](const ShownMetric& shown) {
      json_.Member("name", shown.name);
      json_.Member("unit", shown.unit);
      json_.Member("isDefault", shown.metric == profile_.metric);
    });
  }

  void WriteStacks(const Profile& view) {
    json_.Column("callers", view.stacks,
                 [](const auto& stack) { return static_cast<int32_t>(stack.caller); });
    std::vector<size_t> site_of_frame;
    site_of_frame.reserve(view.frames.size());
    for (const Profile::Frame& frame : view.frames) {
      site_of_frame.push_back(
          sites_({frame.function, frame.tier, frame.inline_depth > 0, frame.position.line}));
    }
    json_.Column("sites", view.stacks,
                 [&](const auto& stack) { return site_of_frame[Raw(stack.frame)]; });
  }

  void WriteSites() {
    json_.ObjectMember("sites", [this] {
      json_.Column("functions", sites_.values(), &Site::function);
      json_.Column("tiers", sites_.values(), &Site::tier);
      json_.Column("inlined", sites_.values(),
                   [](const Site& site) { return site.inlined ? 1 : 0; });
      json_.Column("lines", sites_.values(), &Site::line);
    });
  }

  void WriteFunctions(const std::vector<Profile::Function>& functions) {
    json_.Objects("functions", functions, [this](const Profile::Function& function) {
      json_.Member("name", NameOrAnonymous(function.name));
      if (const std::string short_name = ShortName(function); short_name != function.name)
        json_.Member("short", short_name);
      json_.Member("file", FileOrModuleOf(profile_, function));
      json_.Member("line", function.line);
      if (function.kind == Kind::kNote) json_.Member("isNote", true);
      if (function.kind == Kind::kScript) json_.Member("isScript", true);
    });
  }

  void WriteThread(const Profile::Thread& thread) {
    const int64_t process = thread.process_id != 0 ? thread.process_id : profile_.process_id;
    json_.Member("name", NameOrAnonymous(thread.name));
    json_.Member("id", thread.id);
    json_.Member("isMain", process != 0 && Raw(thread.id) == process);
    json_.Member("process", ProcessOf(thread));
    json_.Objects("byMetric", metrics_,
                  [&](const ShownMetric& shown) { WriteWeights(thread, shown.metric); });
  }

  // Adds up the events that have the same stack, labels and step of time.
  void WriteWeights(const Profile::Thread& thread, Metric metric) {
    struct Row {
      auto key() const { return std::tie(stack, labels, step); }

      StackIndex stack;
      LabelSetIndex labels;
      int64_t step;
      int64_t weight;
    };
    std::vector<Row> events;
    ForEachEvent(thread, metric, [&](const auto& event, int64_t weight) {
      const int64_t step = std::clamp<int64_t>(event.time / step_, 0, step_count_ - 1);
      if (event.stack != StackIndex::kNone)
        events.push_back({event.stack, event.labels, step, weight});
    });
    std::ranges::sort(events, {}, &Row::key);
    std::vector<Row> rows;
    for (const Row& event : events) {
      if (!rows.empty() && rows.back().key() == event.key()) {
        rows.back().weight += event.weight;
      } else {
        rows.push_back(event);
      }
    }
    json_.Column("stacks", rows, &Row::stack);
    json_.Column("labelSets", rows, &Row::labels);
    json_.Column("steps", rows, &Row::step);
    json_.Column("weights", rows, &Row::weight);
  }

  void WriteListings() {
    constexpr size_t kMostListings = 200;
    json_.Member("keepsCode", profile_.keeps_code);
    json_.Objects("listings", ListHotInstructions(profile_, kMostListings),
                  [this](const auto& listing) {
                    json_.Member("function", listing.function);
                    json_.Member("sampledFunctions", listing.sampled_functions);
                    json_.Member("tier", ToString(listing.tier));
                    json_.Member("start", ToHex(listing.start.value()));
                    json_.Member("weight", listing.weight);
                    json_.Objects("rows", listing.rows, [this](const InstructionListing::Row& row) {
                      json_.Member("offset", row.offset);
                      json_.Member("text", row.text);
                      json_.Member("weight", row.weight);
                      json_.Member("source", row.source);
                    });
                  });
  }

  const Profile& profile_;
  const bool is_difference_;
  const std::vector<ShownMetric> metrics_ = MetricsOf(profile_);
  const nanoseconds step_ = StepOfTime(profile_);
  const int64_t step_count_ = profile_.is_aggregated ? 1 : profile_.duration / step_ + 1;
  Json json_;
  Interner<Site> sites_;
};

std::string PageOf(const std::string& data) {
  std::string page = kPageHtml;
  page += R"(<script type="application/json" id="profile">)";
  // Escape every '<', so that a name that contains "</script>" cannot end the element.
  for (const char byte : data) {
    if (byte == '<') {
      page += "\\u003c";
    } else {
      page += byte;
    }
  }
  return page.append("</script>\n<script type=\"module\">\n")
      .append(kPageScript)
      .append("</script>\n");
}

}  // namespace

std::string ToHtml(const Profile& profile) {
  return PageOf(PageData(profile, /*is_difference=*/false).Write());
}

std::string ToDifferentialHtml(const Profile& both) {
  return PageOf(PageData(both, /*is_difference=*/true).Write());
}

}  // namespace vmp::internal
