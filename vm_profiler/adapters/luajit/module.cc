// A Lua module that shows one state's frames, and keeps the process's code map in step with its
// traces.
#include <cstring>
#include <lua.hpp>
#include <map>

#include "codemap/infer/infer.h"
#include "vm_profiler/adapters/luajit/frames.h"
#include "vm_profiler/adapters/luajit/interpreter.h"
#include "vm_profiler/adapters/luajit/layout.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/profiler.h"

namespace vmp::luajit_adapter {
namespace {

// A trace is named after the place where its recording began. LuaJIT keeps one listener for each
// event, so ours passes the events on to any other, whether that was attached earlier or later.
constexpr const char* kListener = R"lua(
  local add, flush, listeners = ...
  local jit, util = require("jit"), require("jit.util")
  local attach, start, parent, other = jit.attach
  local function listen(...)
    local event, trace, func, pc, from, exit = ...
    if event == "start" then
      start, parent = util.funcinfo(func, pc), exit and exit >= 0 and from or 0
    elseif event == "stop" and start then
      local code, address = util.tracemc(trace)
      add(trace, parent, address, #code, start.source or "", start.currentline or 0)
    elseif event == "flush" then
      flush()
    end
    if other then return other(...) end
  end

  local earlier = {}
  for key, listener in pairs(listeners or {}) do earlier[key] = listener end
  attach(listen, "trace")
  for key, listener in pairs(earlier) do
    if listeners[key] == listen then other = listener end
  end
  function jit.attach(listener, event)
    if event == "trace" and type(listener) == "function" then
      other = listener
    else
      if event == nil and listener == other then other = nil end
      return attach(listener, event)
    end
  end
)lua";

enum class TraceNumber : int64_t { kNone = 0 };

class Traces {
 public:
  explicit Traces(const UnwindRule& root_entry) : root_entry_(root_entry) {}
  Traces(const Traces&) = delete;
  Traces& operator=(const Traces&) = delete;
  ~Traces() { Flush(); }

  // Registers a trace. A side trace is entered with its parent's spill slots still on the stack, so
  // inference starts from the rule for the parent's body.
  VMP_OWN_WORK void Add(TraceNumber number, TraceNumber parent, AddressRange code,
                        std::string_view source, uint32_t line) {
    const auto found = traces_.find(parent);
    Trace trace{.body = root_entry_};
    if (found != traces_.end()) trace.body = found->second.body;
    const std::string file(source.starts_with('@') || source.starts_with('=') ? source.substr(1)
                                                                              : "(string)");
    Region region{code,
                  {file.substr(file.rfind('/') + 1) + ':' + std::to_string(line), file, line},
                  Tier::kOptimized};
    const auto inferred = InferRules({code.start.As<const uint8_t>(), code.size}, code.start,
                                     {.entries = {{{}, trace.body}}});
    if (inferred.ok() && (parent == TraceNumber::kNone || found != traces_.end()))
      region.rules = inferred->rules;
    for (size_t i = 0; i < region.rules.row_count(); ++i) {
      if (const auto rule = region.rules.row(i).rule)
        trace.body.cfa.offset = std::max(trace.body.cfa.offset, rule->cfa.offset);
    }
    if (const Result<RegionId> id = ProcessCodeMap().Add(std::move(region)); id.ok())
      trace.region = id.value();
    traces_[number] = trace;
  }

  void Flush() {
    for (const auto& [number, trace] : traces_) (void)ProcessCodeMap().Remove(trace.region);
    traces_.clear();
  }

 private:
  struct Trace {
    RegionId region = RegionId::kNone;
    UnwindRule body;
  };

  UnwindRule root_entry_;
  std::map<TraceNumber, Trace> traces_;
};

Traces& TracesIn(lua_State* lua, int index) {
  return *static_cast<Traces*>(lua_touserdata(lua, index));
}

int Add(lua_State* lua) {
  const AddressRange code{Address(static_cast<uintptr_t>(lua_tointeger(lua, 3))),
                          static_cast<size_t>(lua_tointeger(lua, 4))};
  TracesIn(lua, lua_upvalueindex(1))
      .Add(TraceNumber{lua_tointeger(lua, 1)}, TraceNumber{lua_tointeger(lua, 2)}, code,
           lua_tostring(lua, 5), static_cast<uint32_t>(lua_tointeger(lua, 6)));
  return 0;
}

int Flush(lua_State* lua) {
  TracesIn(lua, lua_upvalueindex(1)).Flush();
  return 0;
}

// Pushes a new userdata, which holds an object until Lua collects it.
template <typename Object>
void PushOwner(lua_State* lua, const auto& argument) {
  new (lua_newuserdata(lua, sizeof(Object))) Object(argument);
  lua_newtable(lua);
  lua_pushcfunction(lua, [](lua_State* collecting) {
    static_cast<Object*>(lua_touserdata(collecting, 1))->~Object();
    return 0;
  });
  lua_setfield(lua, -2, "__gc");
  lua_setmetatable(lua, -2);
}

// Both return false with a message on top of Lua's stack.
bool FollowTraces(lua_State* lua, const Interpreter& interpreter) {
  PushOwner<Traces>(lua, interpreter.root_trace_entry);
  const int traces = lua_gettop(lua);
  if (luaL_loadbuffer(lua, kListener, std::strlen(kListener), "=vm_profiler") != 0) return false;
  for (const lua_CFunction function : {Add, Flush}) {
    lua_pushvalue(lua, traces);
    lua_pushcclosure(lua, function, 1);
  }
  lua_getfield(lua, LUA_REGISTRYINDEX, "_VMEVENTS");
  return lua_pcall(lua, 3, 0, 0) == 0;
}

bool ShowFrames(lua_State* lua, const Interpreter& interpreter) {
  Status status = CheckLayout(lua);
  if (status.ok()) status = DescribeFrames(interpreter.code);
  if (!status.ok()) {
    lua_pushstring(lua, status.error().message.c_str());
    return false;
  }
  PushOwner<ScopedShownState>(lua, GlobalStateOf(lua));
  lua_setfield(lua, LUA_REGISTRYINDEX, "vm_profiler.frames");
  return true;
}

}  // namespace
}  // namespace vmp::luajit_adapter

// The module's entry point. LuaJIT calls it directly from the interpreter, so its return address
// locates the interpreter's code. It gives Lua no result on success, or else an error message.
extern "C" VMP_OWN_WORK [[gnu::visibility("default")]] int luaopen_vmp_luajit(lua_State* lua) {
  using namespace vmp::luajit_adapter;
  static const auto* const interpreter =
      new vmp::Result(RegisterInterpreter(vmp::Address::Of(__builtin_return_address(0))));
  if (!interpreter->ok()) {
    lua_pushstring(lua, interpreter->error().message.c_str());
    return 1;
  }
  return FollowTraces(lua, interpreter->value()) && ShowFrames(lua, interpreter->value()) ? 0 : 1;
}
