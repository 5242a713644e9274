// Writes the Firefox Profiler's processed format, which unlike its raw one can show inlined frames.
#include <algorithm>

#include "vm_profiler/export/firefox_allocations.h"
#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/json.h"
#include "vm_profiler/images/image.h"

namespace vmp::internal {
namespace {

using Kind = Profile::Function::Kind;
using MaybeIndex = std::optional<size_t>;

// There is no need to raise this: the viewer upgrades old versions of the format. Later versions
// encode the columns differently.
constexpr int kFormatVersion = 64;

// A function's tiers share a category, since the viewer greys out a node that mixes categories.
enum class Category : uint8_t { kOther, kScript, kNative, kStub, kMarker };
constexpr std::string_view kCategories = R"([
{"name":"Other","color":"grey","subcategories":["Other"]},
{"name":"Script","color":"yellow","subcategories":["Other","Interpreted","Baseline","Optimized"]},
{"name":"Native","color":"blue","subcategories":["Other"]},
{"name":"Stub","color":"green","subcategories":["Other"]},
{"name":"VM","color":"purple","subcategories":["Other"]}])";

constexpr std::string_view kMarkerSchema = R"([{"name":"VM",
"display":["marker-chart","marker-table","timeline-overview"],
"tableLabel":"{marker.data.detail}","chartLabel":"{marker.data.detail}",
"fields":[{"key":"detail","label":"Detail","format":"string"},
{"key":"labels","label":"Labels","format":"string"}]}])";

MaybeIndex UnlessZero(uint32_t number) { return number != 0 ? MaybeIndex(number) : std::nullopt; }

MaybeIndex IndexOf(StackIndex stack) {
  return stack != StackIndex::kNone ? MaybeIndex(Raw(stack)) : std::nullopt;
}

// Returns a module's Breakpad id: the first 16 bytes of its build id as a little-endian GUID,
// followed by an age of zero.
std::string BreakpadId(std::vector<uint8_t> id) {
  id.resize(16);
  std::reverse(id.begin(), id.begin() + 4);
  std::swap(id[4], id[5]);
  std::swap(id[6], id[7]);
  std::string digits = HexDigits(id) + '0';
  for (char& digit : digits) digit = static_cast<char>(std::toupper(digit));
  return digits;
}

class FirefoxWriter {
 public:
  explicit FirefoxWriter(const Profile& profile) : profile_(profile), libraries_(profile.modules) {
    // The viewer shows a frame as inlined only if it has a native symbol, and each symbol needs a
    // library. This made-up library holds the symbols of generated code.
    libraries_.push_back({"generated code"});
    // The viewer needs at least one thread, so an empty profile gets a placeholder.
    static const std::vector<Profile::Thread> kNoThreads = {{.name = "(no threads)"}};
    threads_ = profile.threads.empty() ? kNoThreads : profile.threads;
    for (const Profile::Thread& thread : threads_) {
      const auto main = main_threads_.try_emplace(IdOfProcess(thread), &thread).first;
      if (Raw(thread.id) == main->first) main->second = &thread;
    }
  }

  std::string Write() && {
    json_.Object([this] {
      json_.ObjectMember("meta", [this] { WriteMeta(); });
      json_.Objects("libs", libraries_, [this](const auto& library) { WriteLibrary(library); });
      json_.Objects("threads", threads_, [this](const auto& thread) { WriteThread(thread); });
      json_.Objects("counters", profile_.counters,
                    [this](const auto& entry) { WriteCounter(entry.first, entry.second); });
      json_.ObjectMember("shared", [this] {
        // The order matters: writing a table adds entries to the tables that are written after it.
        WriteStacks();
        WriteFrames();
        WriteFunctions();
        WriteSymbols();
        WriteResources();
        WriteSources();
        json_.Literal("sourceLocationTable", R"({"source":[],"line":[],"column":[],"length":0})");
        json_.Member("stringArray", strings_.values());
      });
    });
    return json_.Finish();
  }

 private:
  // For a thread or a counter.
  int64_t IdOfProcess(const auto& part) const {
    return part.process_id != 0 ? part.process_id : profile_.process_id;
  }

  const Profile::Thread* MainThreadOf(const auto& part) const {
    const auto found = main_threads_.find(IdOfProcess(part));
    return found != main_threads_.end() ? found->second : threads_.data();
  }

  void WriteMeta() {
    json_.Member("preprocessedProfileVersion", kFormatVersion);
    json_.Member("version", 34);
    json_.Member("product", profile_.program);
    json_.Member("interval", Milliseconds(profile_.interval));
    json_.Member("startTime", Milliseconds(profile_.start_time.time_since_epoch()));
    json_.Member("profilingStartTime", 0);
    json_.Member("profilingEndTime", Milliseconds(profile_.duration));
    json_.Member("processType", 0);
    json_.Member("stackwalk", 1);
    json_.Member("symbolicated", true);  // Stops the viewer from asking a symbol server.
    json_.Member("sourceCodeIsNotOnSearchfox", true);
    json_.Literal("sampleUnits", R"({"time":"ms","eventDelay":"ms","threadCPUDelta":"ns"})");
    json_.Literal("categories", kCategories);
    json_.Literal("markerSchema", kMarkerSchema);
  }

  void WriteLibrary(const Profile::Module& library) {
    for (const char* key : {"name", "debugName"}) json_.Member(key, FileName(library.path));
    for (const char* key : {"path", "debugPath"}) json_.Member(key, library.path);
    json_.Member("arch", cpu::kName);
    json_.Member("breakpadId", BreakpadId(library.build_id));
    if (!library.build_id.empty()) json_.Member("codeId", HexDigits(library.build_id));
  }

  void WriteThread(const Profile::Thread& thread) {
    json_.Member("name", NameOrAnonymous(thread.name));
    json_.Member("pid", std::to_string(IdOfProcess(thread)));
    json_.Member("tid", thread.id);
    json_.Member("isMainThread", &thread == MainThreadOf(thread));
    json_.Member("processName", thread.process_id != 0 ? thread.program : profile_.program);
    json_.Member("processType", "default");
    for (const char* key : {"processStartupTime", "registerTime"}) json_.Member(key, 0);
    for (const char* key : {"processShutdownTime", "unregisterTime"}) json_.Member(key, nullptr);
    json_.Literal("pausedRanges", "[]");
    json_.Member("showMarkersInTimeline", true);

    const auto& samples = thread.samples;
    json_.Table("samples", samples, [&] {
      json_.Column("stack", samples, [](const auto& sample) { return IndexOf(sample.stack); });
      json_.Column("time", samples, [](const auto& sample) { return Milliseconds(sample.time); });
      json_.Column("weight", samples,
                   [](const auto& sample) { return static_cast<double>(sample.weight) / 1e6; });
      json_.Member("weightType", "tracing-ms");
      json_.Column("threadCPUDelta", samples,
                   [](const auto& sample) { return sample.cpu_time.count(); });
    });
    const auto& markers = thread.markers;
    json_.Table("markers", markers, [&] {
      json_.Column("name", markers,
                   [this](const auto& marker) { return strings_(NameOrAnonymous(marker.name)); });
      json_.Column("startTime", markers,
                   [](const auto& marker) { return Milliseconds(marker.start); });
      json_.Column("endTime", markers, [](const auto& marker) {
        return marker.end ? std::optional(Milliseconds(*marker.end)) : std::nullopt;
      });
      json_.Column("phase", markers, [](const auto& marker) { return marker.end ? 1 : 0; });
      json_.ConstantColumn("category", markers, Category::kMarker);
      json_.Objects("data", markers, [&](const auto& marker) { WriteMarkerData(thread, marker); });
    });
    WriteFirefoxAllocations(profile_, thread, json_);
  }

  void WriteMarkerData(const Profile::Thread& thread, const Profile::Marker& marker) {
    json_.Member("type", "VM");
    json_.Member("detail", marker.detail);
    std::string labels;
    for (const auto& [key, value] : profile_[marker.labels]) {
      labels.append(labels.empty() ? "" : ", ").append(key).append("=").append(value);
    }
    if (!labels.empty()) json_.Member("labels", labels);
    if (marker.stack == StackIndex::kNone) return;
    json_.ObjectMember("cause", [&] {
      json_.Member("tid", thread.id);
      json_.Member("time", Milliseconds(marker.end.value_or(marker.start)));
      json_.Member("stack", marker.stack);
    });
  }

  // The viewer expects a counter's changes rather than its levels. It ignores the first point, so
  // the list starts with a dummy one.
  void WriteCounter(const std::string& name, const Profile::Counter& counter) {
    std::vector<std::pair<double, double>> changes = {{0, 0}};
    double level = 0;
    for (const auto& [time, value] : counter.points) {
      const auto next = static_cast<double>(value);
      changes.emplace_back(Milliseconds(time), next - std::exchange(level, next));
    }
    changes.emplace_back(std::max(changes.back().first, Milliseconds(profile_.duration)), 0);
    const bool is_bytes = counter.unit == CounterUnit::kBytes;
    for (const char* key : {"name", "description"}) json_.Member(key, NameOrAnonymous(name));
    json_.Member("category", "VM");
    json_.Member("pid", std::to_string(IdOfProcess(*MainThreadOf(counter))));
    json_.Member("mainThreadIndex", MainThreadOf(counter) - threads_.data());
    json_.Table("samples", changes, [&] {
      json_.Column("time", changes, [](const auto& change) { return change.first; });
      json_.Column("count", changes, [](const auto& change) { return change.second; });
    });
    json_.ObjectMember("display", [&] {
      json_.Member("graphType", "line-accumulated");
      json_.Member("unit", is_bytes ? "bytes" : "");
      json_.Member("color", is_bytes ? "orange" : "teal");
      json_.Member("label", NameOrAnonymous(name));
      json_.Member("sortWeight", 50);
      json_.Member("markerSchemaLocation", nullptr);
      json_.Objects("tooltipRows", std::array{is_bytes ? "bytes" : "number"},
                    [this](const char* unit) {
                      json_.Member("type", "value");
                      json_.Member("label", "Level");
                      json_.Member("source", "accumulated");
                      json_.ObjectMember("format", [&] { json_.Member("unit", unit); });
                    });
    });
  }

  void WriteStacks() {
    json_.Table("stackTable", profile_.stacks, [this] {
      json_.Column("frame", profile_.stacks, &Profile::Stack::frame);
      json_.Column("prefix", profile_.stacks,
                   [](const auto& stack) { return IndexOf(stack.caller); });
    });
  }

  void WriteFrames() {
    const auto& frames = profile_.frames;
    json_.Table("frameTable", frames, [&] {
      json_.Column("func", frames, &Profile::Frame::function);
      json_.Column("category", frames, [this](const auto& frame) { return CategoryOf(frame); });
      json_.Column("subcategory", frames, [this](const auto& frame) {
        static_assert(Raw(Tier::kInterpreted) == 1 && Raw(Tier::kOptimized) == 3);
        return CategoryOf(frame) == Category::kScript && frame.tier != Tier::kJit ? Raw(frame.tier)
                                                                                  : 0;
      });
      json_.Column("line", frames,
                   [](const auto& frame) { return UnlessZero(frame.position.line); });
      json_.Column("column", frames,
                   [](const auto& frame) { return UnlessZero(frame.position.column); });
      json_.Column("address", frames, [](const auto& frame) {
        return frame.address != 0 ? static_cast<int64_t>(frame.address) : -1;
      });
      json_.Column("nativeSymbol", frames, [this](const auto& frame) { return SymbolOf(frame); });
      json_.Column("inlineDepth", frames, &Profile::Frame::inline_depth);
      json_.ConstantColumn("innerWindowID", frames, 0);
      json_.ConstantColumn("originalLocation", frames, nullptr);
    });
  }

  Category CategoryOf(const Profile::Frame& frame) const {
    switch (profile_[frame.function].kind) {
      case Kind::kScript:
        return Category::kScript;
      case Kind::kStub:
        return Category::kStub;
      case Kind::kNote:
        return Category::kOther;
      default:
        return Category::kNative;
    }
  }

  // Returns the native symbol of a frame. The profile does not say where a function starts, so a
  // symbol's address is the lowest one that was sampled in it.
  MaybeIndex SymbolOf(const Profile::Frame& frame) {
    if (frame.tier == Tier::kInterpreted || CategoryOf(frame) == Category::kOther)
      return std::nullopt;
    const FunctionIndex outermost = frame.inline_depth > 0 ? frame.inlined_into : frame.function;
    const uint64_t address = frame.address != 0 ? frame.address : Raw(outermost);
    uint64_t& lowest = symbol_addresses_.try_emplace(outermost, address).first->second;
    lowest = std::min(lowest, address);
    return symbols_(outermost);
  }

  void WriteFunctions() {
    const auto& functions = profile_.functions;
    json_.Table("funcTable", functions, [&] {
      json_.Column("name", functions, [this](const auto& function) {
        return strings_(NameOrAnonymous(function.name));
      });
      json_.Column("isJS", functions,
                   [](const auto& function) { return function.kind == Kind::kScript; });
      json_.Column("relevantForJS", functions,
                   [](const auto& function) { return function.kind == Kind::kNote; });
      json_.Column("resource", functions, [this](const auto& function) -> int64_t {
        if (function.module == ModuleIndex::kNone && function.file.empty()) return -1;
        const bool in_library = function.module != ModuleIndex::kNone;
        return static_cast<int64_t>(resources_({function.module, in_library ? "" : function.file}));
      });
      json_.Column("source", functions, [this](const auto& function) {
        return function.file.empty() ? std::nullopt : MaybeIndex(sources_(function.file));
      });
      json_.Column("lineNumber", functions,
                   [](const auto& function) { return UnlessZero(function.line); });
      for (const char* key : {"columnNumber", "originalLocation"})
        json_.ConstantColumn(key, functions, nullptr);
    });
  }

  void WriteSymbols() {
    const auto& symbols = symbols_.values();
    json_.Table("nativeSymbols", symbols, [&] {
      json_.Column("libIndex", symbols, [this](FunctionIndex function) {
        return std::min<size_t>(Raw(profile_[function].module), libraries_.size() - 1);
      });
      json_.Column("address", symbols,
                   [this](FunctionIndex function) { return symbol_addresses_[function]; });
      json_.Column("name", symbols, [this](FunctionIndex function) {
        return strings_(NameOrAnonymous(profile_[function].name));
      });
      json_.ConstantColumn("functionSize", symbols, nullptr);
    });
  }

  void WriteResources() {
    constexpr int kLibrary = 1;
    constexpr int kScript = 5;
    const auto& resources = resources_.values();
    json_.Table("resourceTable", resources, [&] {
      json_.Column("name", resources, [this](const Resource& resource) {
        const auto& [module, file] = resource;
        return strings_(module != ModuleIndex::kNone ? std::string(FileName(profile_[module].path))
                                                     : file);
      });
      json_.Column("type", resources, [](const Resource& resource) {
        return resource.first != ModuleIndex::kNone ? kLibrary : kScript;
      });
      json_.Column("lib", resources, [](const Resource& resource) {
        return resource.first != ModuleIndex::kNone ? MaybeIndex(Raw(resource.first))
                                                    : std::nullopt;
      });
      json_.ConstantColumn("host", resources, nullptr);
    });
  }

  void WriteSources() {
    const auto& files = sources_.values();
    json_.Table("sources", files, [&] {
      json_.Column("filename", files, [this](const std::string& file) { return strings_(file); });
      json_.Column("content", files, [this](const std::string& file) {
        const auto source = profile_.script_sources.find(file);
        return source != profile_.script_sources.end()
                   ? std::optional<std::string_view>(*source->second)
                   : std::nullopt;
      });
      for (const char* key : {"startLine", "startColumn"}) json_.ConstantColumn(key, files, 1);
      for (const char* key : {"id", "sourceMapURL"}) json_.ConstantColumn(key, files, nullptr);
    });
  }

  using Resource = std::pair<ModuleIndex, std::string>;  // A library, or else a script's file.

  const Profile& profile_;
  std::vector<Profile::Module> libraries_;
  std::span<const Profile::Thread> threads_;
  std::map<int64_t, const Profile::Thread*> main_threads_;  // By process.
  Json json_;
  Interner<std::string> strings_;
  Interner<std::string> sources_;
  Interner<Resource> resources_;
  Interner<FunctionIndex> symbols_;
  std::map<FunctionIndex, uint64_t> symbol_addresses_;
};

}  // namespace

std::string ToFirefox(const Profile& profile) { return FirefoxWriter(profile).Write(); }

}  // namespace vmp::internal
