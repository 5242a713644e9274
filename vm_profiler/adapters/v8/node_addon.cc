// Keeps the process's code map in step with V8. Each of Node's threads loads this for its isolate.
#include <node.h>

#include <cstdio>
#include <map>
#include <memory>
#include <mutex>

#include "codemap/layouts.h"
#include "vm_profiler/adapters/v8/code_lines.h"
#include "vm_profiler/adapters/v8/code_memory.h"
#include "vm_profiler/adapters/v8/code_rules.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/profiler.h"

namespace vmp::v8_adapter {
namespace {

using Event = v8::JitCodeEvent;

AddressRange RangeOf(const Event& event) { return {Address::Of(event.code_start), event.code_len}; }

void WarnOfLayout() {
  static std::once_flag once;
  std::call_once(once, [] {
    std::fprintf(stderr,
                 "vmp: cannot read the code objects of V8 %s, so inlined functions and some lines "
                 "may be missing\n",
                 v8::V8::GetVersion());
  });
}

// Tracks one isolate's code. Events come from the isolate's own thread, and also from its compiler
// and garbage-collector threads. V8 never reports that code has been freed, so a region stays until
// new code evicts it, it is found to be dead, or the isolate ends.
class IsolateCode {
 public:
  explicit IsolateCode(v8::Isolate& isolate) {
    const void* builtins = nullptr;
    isolate.GetEmbeddedCodeRange(&builtins, &builtins_.size);
    builtins_.start = Address::Of(builtins);
    void* code = nullptr;
    size_t code_size = 0;
    isolate.GetCodeRange(&code, &code_size);
    if (const auto copy = FindCopyOfBuiltins(builtins_, {Address::Of(code), code_size}))
      Own(map_.AddAlias({*copy, builtins_.size}, builtins_.start), Kind::kMachineCode);
  }
  IsolateCode(const IsolateCode&) = delete;
  IsolateCode& operator=(const IsolateCode&) = delete;
  ~IsolateCode() {
    for (const Owned& owned : owned_) (void)map_.Remove(owned.id);
  }

  void OnPlaces(Address code, Places places) {
    // V8 reports source positions before it announces their code, and never announces some of that
    // code. This bounds the positions that are left waiting.
    constexpr size_t kMostAwaited = 1000;
    const std::lock_guard lock(mutex_);
    if (awaited_.size() > kMostAwaited) awaited_.clear();
    awaited_[code] = std::move(places);
  }

  void OnAdded(const Event& event) {
    const AddressRange range = RangeOf(event);
    const std::string_view logged(event.name.str, event.name.len);
    const CodeName name = ParseCodeName(logged, event.code_type == Event::WASM_CODE);
    Region region{range, name.function, name.tier};
    // All isolates share the built-ins, and V8 announces a built-in again for each JavaScript
    // function that it implements. Register each only once, under its own name.
    const bool is_builtin = builtins_.Contains(range.start);
    if (is_builtin && IsInterpreter(name))
      CodeLines::SetBytecodeSizes(FindBytecodeSizes(range, Address::Of(event.isolate)));
    if (is_builtin && (name.is_javascript || NameAt(range.start).starts_with(logged))) return;
    if (event.code_type == Event::BYTE_CODE) {
      region.tier = Tier::kInterpreted;
    } else {
      region.rules = RulesFor(range, name);
    }
    if (is_builtin) {
      for (Region& part : OverridesFor(range, name)) (void)map_.AddOverride(std::move(part));
    }
    if (event.code_type == Event::WASM_CODE) CoverJumpTables(range);
    const Result<RegionId> id = name.function.line != 0 && !event.script.IsEmpty()
                                    ? AddWithLines(event, name, std::move(region))
                                    : map_.Add(std::move(region));
    if (is_builtin || event.code_type == Event::WASM_CODE) return;
    Own(id, event.code_type == Event::BYTE_CODE ? Kind::kBytecode : Kind::kMachineCode);
    if (event.code_type == Event::BYTE_CODE) DropDeadRegionsIfDue();
  }

  // Frames on the stack keep the code's old address until the garbage collection ends, so the old
  // range becomes an alias of the new one.
  void OnMoved(AddressRange from, Address to) {
    const RegionId id = CodeMap::Reader(map_).Find(from.start).value_or(CodeLocation()).region;
    if (map_.RangeOf(id) == from && map_.Move(id, to).ok())
      Own(map_.AddAlias(from, to), Kind::kOldAddress);
  }

 private:
  static constexpr size_t kFewestToDropFrom = 16'384;

  enum class Kind : uint8_t { kBytecode, kMachineCode, kOldAddress };
  struct Owned {
    RegionId id;
    Kind kind;
  };

  std::string NameAt(Address code) const {
    const auto description =
        map_.Describe(CodeMap::Reader(map_).Find(code).value_or(CodeLocation()));
    return description ? description->frames[0].function.name : "";
  }

  Places TakePlaces(Address code) {
    const std::lock_guard lock(mutex_);
    auto places = awaited_.extract(code);
    return places.empty() ? Places() : std::move(places.mapped());
  }

  Result<RegionId> AddWithLines(const Event& event, const CodeName& name, Region region) {
    const std::string_view logged(event.name.str, event.name.len);
    Places places = TakePlaces(region.range.start);
    // Maglev reports no places, so any at its address are those of code that V8 has discarded.
    if (name.compiler == JsCompiler::kMaglev) places.clear();
    // What follows the name, which is the script, line and column, is the same in every tier.
    const std::string_view function = logged.substr(logged.find(' ') + 1);
    if (region.tier == Tier::kInterpreted) {
      const v8::HandleScope scope(event.isolate);
      return lines_.AddBytecode(std::move(region), function, places, [&event](int character) {
        return static_cast<uint32_t>(event.script->GetLineNumber(character) + 1);
      });
    }
    if (name.compiler != JsCompiler::kNone && !lines_.Describe(region, function, places))
      WarnOfLayout();
    return map_.Add(std::move(region));
  }

  void CoverJumpTables(AddressRange function) {
    const std::lock_guard lock(mutex_);
    if (const std::optional<AddressRange> tables = jump_tables_.FindBefore(function))
      (void)map_.AddArena(*tables, "WebAssembly jump table", layouts::AtEntry());
  }

  // Bytecode lies among other objects, and V8 asks for new pages at random addresses, so most dead
  // regions would never be evicted. Call this on the isolate's thread, outside a garbage
  // collection.
  void DropDeadRegionsIfDue() {
    const std::lock_guard lock(mutex_);
    if (owned_.size() < drop_at_) return;
    // Where the system forbids such reads, everything would seem to be gone.
    const bool can_read = Read<uint8_t>(builtins_.start).has_value();
    std::erase_if(owned_, [&](const Owned& owned) {
      const std::optional<AddressRange> range = map_.RangeOf(owned.id);
      if (!range) return true;
      bool is_dead = owned.kind == Kind::kOldAddress;
      if (can_read && owned.kind == Kind::kBytecode) is_dead = !IsStillBytecode(range->start);
      if (can_read && owned.kind == Kind::kMachineCode) is_dead = !Read<uint8_t>(range->start);
      if (is_dead) (void)map_.Remove(owned.id);
      return is_dead;
    });
    drop_at_ = std::max(kFewestToDropFrom, 2 * owned_.size());
  }

  void Own(const Result<RegionId>& id, Kind kind) {
    if (!id.ok()) return;
    const std::lock_guard lock(mutex_);
    owned_.push_back({id.value(), kind});
  }

  CodeMap& map_ = ProcessCodeMap();
  AddressRange builtins_;
  // Only the isolate's own thread announces JavaScript code, so this member needs no lock.
  CodeLines lines_{map_, V8_MAJOR_VERSION};

  std::mutex mutex_;  // Guards the members below.
  std::map<Address, Places> awaited_;
  std::vector<Owned> owned_;
  size_t drop_at_ = kFewestToDropFrom;
  JumpTables jump_tables_;
};

// The isolates that have loaded the addon. Never destroyed, since V8's threads may outlive main.
struct Isolates {
  static Isolates& Get() {
    static auto* const instance = new Isolates;
    return *instance;
  }

  std::shared_ptr<IsolateCode> Find(v8::Isolate* isolate) {
    const std::lock_guard lock(mutex);
    const auto found = code.find(isolate);
    return found != code.end() ? found->second : nullptr;
  }

  std::mutex mutex;
  std::map<v8::Isolate*, std::shared_ptr<IsolateCode>> code;
};

VMP_OWN_WORK void OnEvent(const Event* event) try {
  auto* places = static_cast<Places*>(event->user_data);
  if (event->type == Event::CODE_START_LINE_INFO_RECORDING) {
    const_cast<Event*>(event)->user_data = new (std::nothrow) Places;
  } else if (event->type == Event::CODE_ADD_LINE_POS_INFO) {
    // The start of a statement is reported twice, once as each type of position.
    if (places != nullptr && event->line_info.position_type == Event::POSITION &&
        event->line_info.offset <= UINT32_MAX)
      places->push_back({static_cast<CodeOffset>(event->line_info.offset),
                         {static_cast<int>(event->line_info.pos)}});
  } else {
    const std::unique_ptr<Places> finished(
        event->type == Event::CODE_END_LINE_INFO_RECORDING ? places : nullptr);
    const std::shared_ptr<IsolateCode> code = Isolates::Get().Find(event->isolate);
    if (code == nullptr) return;
    if (finished != nullptr) code->OnPlaces(Address::Of(event->code_start), std::move(*finished));
    if (event->type == Event::CODE_ADDED) code->OnAdded(*event);
    if (event->type == Event::CODE_MOVED)
      code->OnMoved(RangeOf(*event), Address::Of(event->new_code_start));
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the code stays unknown.
}

VMP_OWN_WORK void Detach(void* isolate) {
  const std::lock_guard lock(Isolates::Get().mutex);
  Isolates::Get().code.erase(static_cast<v8::Isolate*>(isolate));
}

VMP_OWN_WORK void Attach(v8::Isolate* isolate) {
  if (Isolates::Get().Find(isolate) != nullptr) return;
  static std::once_flag once;
  std::call_once(once,
                 [] { CoverStackScanner(ProcessCodeMap(), Address::Of(&v8::V8::GetVersion)); });
  auto code = std::make_shared<IsolateCode>(*isolate);
  {
    const std::lock_guard lock(Isolates::Get().mutex);
    Isolates::Get().code[isolate] = std::move(code);
  }
  node::AddEnvironmentCleanupHook(isolate, Detach, isolate);
  isolate->SetJitCodeEventHandler(v8::kJitCodeEventEnumExisting, OnEvent);
}

}  // namespace
}  // namespace vmp::v8_adapter

extern "C" NODE_MODULE_EXPORT void NODE_MODULE_INITIALIZER(v8::Local<v8::Object> /*exports*/,
                                                           v8::Local<v8::Value> /*module*/,
                                                           v8::Local<v8::Context> /*context*/) {
  vmp::v8_adapter::Attach(v8::Isolate::GetCurrent());
}
