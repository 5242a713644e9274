// A JVMTI agent that keeps the process's code map in step with HotSpot.
#include <dlfcn.h>
#include <jvmti.h>

#include <cstdio>
#include <map>
#include <mutex>

#include "vm_profiler/adapters/hotspot/code_rules.h"
#include "vm_profiler/adapters/hotspot/java_methods.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/profiler.h"

namespace vmp::hotspot_adapter {
namespace {

void Warn(const Error& error) {
  (void)std::fprintf(stderr, "vmp: Java methods may have no names, since %s\n",
                     error.message.c_str());
}

Tier TierOf(CompiledLayout::Compiler compiler) {
  switch (compiler) {
    case CompiledLayout::Compiler::kC1:
      return Tier::kBaseline;
    case CompiledLayout::Compiler::kC2:
      return Tier::kOptimized;
    case CompiledLayout::Compiler::kNone:
      break;
  }
  return Tier::kJit;
}

class VmCode {
 public:
  VmCode(JavaVM& vm, jvmtiEnv& jvmti, const VmLayout& layout)
      : vm_(vm), jvmti_(jvmti), layout_(layout) {}

  // Any thread may announce a stub, even before the VM has started, so this calls nothing in it.
  VMP_OWN_WORK void AddStub(std::string_view name, AddressRange code) {
    if (code.size == 0) return;
    // An adapter's name ends in a code for its signature.
    Region region{
        code, {std::string(name.starts_with("I2C/C2I") ? "I2C/C2I adapters" : name)}, Tier::kStub};
    if (name != "Interpreter") {
      region.rules = RulesForStub(code, name);
    } else if (const auto rules = RulesForInterpreter(code, layout_.Codelets()); rules.ok()) {
      region.rules = rules.value();
    } else {
      Warn(rules.error());
    }
    (void)map_.Add(std::move(region));
  }

  // Runs on the thread that links the class, before any of its methods can. The VM does not say
  // when it unloads a class, so the regions stay until other bytecode evicts them.
  VMP_OWN_WORK void AddClass(jclass type) {
    Allocated<jmethodID> methods(jvmti_);
    if (jvmti_.GetClassMethods(type, &methods.count, &methods.data) != JVMTI_ERROR_NONE) return;
    const JavaClass owner = DescribeClass(jvmti_, type);
    for (jmethodID method : methods.elements()) {
      AddressRange range = layout_.BytecodeOf(method);
      if (range.size == 0) {
        jboolean is_native = JNI_FALSE;
        jvmti_.IsMethodNative(method, &is_native);
        if (is_native == JNI_FALSE) continue;
        range = {VmLayout::MethodOf(method), 1};
      }
      JavaMethod described = DescribeMethod(jvmti_, owner, method);
      (void)map_.Add({range,
                      std::move(described.function),
                      Tier::kInterpreted,
                      {},
                      std::move(described.lines)});
    }
  }

  // The VM links its first classes before it sends any event about them.
  void AddLoadedClasses() {
    Allocated<jclass> classes(jvmti_);
    if (jvmti_.GetLoadedClasses(&classes.count, &classes.data) != JVMTI_ERROR_NONE) return;
    for (jclass type : classes.elements()) AddClass(type);
  }

  // Runs on the VM's service thread, by when the code may be running already.
  VMP_OWN_WORK void AddCompiled(jmethodID method, AddressRange code, const void* records) {
    JNIEnv* jni = nullptr;
    if (vm_.GetEnv(reinterpret_cast<void**>(&jni), JNI_VERSION_1_8) != JNI_OK) return;
    const std::optional<CompiledLayout> parts = layout_.LayoutOf(code);
    const std::lock_guard lock(mutex_);
    if (!parts) {
      if (!std::exchange(has_warned_, true))
        Warn(InvalidArgument("this HotSpot's compiled code has an unknown layout"));
      return;
    }
    const auto between = [code](CodeOffset start, CodeOffset end) {
      return AddressRange{code.start + Raw(start), Raw(end) - Raw(start)};
    };
    Region body{.range = between({}, parts->call_stubs), .tier = TierOf(parts->compiler)};
    body.rules = RulesForMethod(body.range, *parts, DescribedPlaces(records, body.range));
    sources_.Describe(jvmti_, *jni, method, records, body);

    std::vector<RegionId> ids;
    const auto add = [&](Region region) {
      if (const Result<RegionId> id = map_.Add(std::move(region)); id.ok())
        ids.push_back(id.value());
    };
    add(body);
    if (Raw(parts->deopt_handler) < code.size) {
      // A call stub runs as the callee, and would show its method twice if it had that name.
      if (parts->call_stubs != parts->exception_handler)
        add({between(parts->call_stubs, parts->exception_handler),
             {"call stub"},
             Tier::kStub,
             RulesForCallStubs()});
      add({between(parts->exception_handler, parts->deopt_handler), body.function, body.tier,
           RulesForExceptionHandler(*parts)});
      add({between(parts->deopt_handler, static_cast<CodeOffset>(code.size)),
           {"deoptimized frame"},
           Tier::kStub,
           RulesForDeoptHandler(*parts)});
      // A slot can lead only to bytecode, so the method's lines are registered again as that.
      add({{code.start + kShadowDistance, body.range.size},
           std::move(body.function),
           Tier::kInterpreted,
           {},
           std::move(body.positions),
           std::move(body.inlined_calls)});
    }
    compiled_[code.start] = std::move(ids);
  }

  VMP_OWN_WORK void RemoveCompiled(Address code) {
    const std::lock_guard lock(mutex_);
    const auto entry = compiled_.extract(code);
    if (entry.empty()) return;
    for (const RegionId id : entry.mapped()) (void)map_.Remove(id);
  }

 private:
  JavaVM& vm_;
  jvmtiEnv& jvmti_;
  const VmLayout layout_;
  CodeMap& map_ = ProcessCodeMap();

  std::mutex mutex_;  // Guards the members below.
  CompiledSources sources_;
  std::map<Address, std::vector<RegionId>> compiled_;
  bool has_warned_ = false;
};

// Set before any event is enabled. Never destroyed, since the VM's threads outlive main.
VmCode* vm_code = nullptr;

// No exception may reach the VM.
void Handle(const auto& event) try {
  event();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the code stays unknown.
}

AddressRange RangeOf(const void* start, jint size) {
  return {Address::Of(start), static_cast<size_t>(size)};
}

jvmtiEventCallbacks Callbacks() {
  jvmtiEventCallbacks callbacks{};
  callbacks.VMInit = [](jvmtiEnv*, JNIEnv*, jthread) {
    Handle([] { vm_code->AddLoadedClasses(); });
  };
  callbacks.ClassPrepare = [](jvmtiEnv*, JNIEnv*, jthread, jclass type) {
    Handle([&] { vm_code->AddClass(type); });
  };
  callbacks.DynamicCodeGenerated = [](jvmtiEnv*, const char* name, const void* code, jint size) {
    Handle([&] { vm_code->AddStub(name, RangeOf(code, size)); });
  };
  callbacks.CompiledMethodLoad = [](jvmtiEnv*, jmethodID method, jint size, const void* code, jint,
                                    const jvmtiAddrLocationMap*, const void* records) {
    Handle([&] { vm_code->AddCompiled(method, RangeOf(code, size), records); });
  };
  callbacks.CompiledMethodUnload = [](jvmtiEnv*, jmethodID, const void* code) {
    Handle([&] { vm_code->RemoveCompiled(Address::Of(code)); });
  };
  return callbacks;
}

VMP_OWN_WORK Status Attach(JavaVM& vm) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(vm.functions->GetEnv), &library);
  // If the VM is linked into the program, this is null, and dlsym then searches the program.
  VmStructs structs(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD));
  const Result<VmLayout> layout = VmLayout::Read(structs);
  if (!layout.ok()) return layout.error();

  // None of these slows the program's code, or changes how it is compiled.
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_compiled_method_load_events = 1;
  capabilities.can_get_line_numbers = 1;
  capabilities.can_get_source_file_name = 1;
  const jvmtiEventCallbacks callbacks = Callbacks();
  jvmtiEnv* jvmti = nullptr;
  if (vm.GetEnv(reinterpret_cast<void**>(&jvmti), JVMTI_VERSION_1_2) != JNI_OK ||
      jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE ||
      jvmti->SetEventCallbacks(&callbacks, sizeof callbacks) != JVMTI_ERROR_NONE)
    return InvalidArgument("this HotSpot does not report its code through JVMTI");
  vm_code = new VmCode(vm, *jvmti, layout.value());
  for (const jvmtiEvent event :
       {JVMTI_EVENT_VM_INIT, JVMTI_EVENT_CLASS_PREPARE, JVMTI_EVENT_DYNAMIC_CODE_GENERATED,
        JVMTI_EVENT_COMPILED_METHOD_LOAD, JVMTI_EVENT_COMPILED_METHOD_UNLOAD})
    jvmti->SetEventNotificationMode(JVMTI_ENABLE, event, nullptr);
  return {};
}

}  // namespace
}  // namespace vmp::hotspot_adapter

// The VM calls this as it starts, once for each time that its options name the agent. To return a
// failure would end the program.
JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM* vm, char* /*options*/, void* /*reserved*/) {
  using namespace vmp::hotspot_adapter;
  Handle([vm] {
    if (vm_code != nullptr) return;
    if (const vmp::Status attached = Attach(*vm); !attached.ok()) Warn(attached.error());
  });
  return JNI_OK;
}
