// The names and lines of Java methods, from JVMTI. Only a thread of the VM may call these.
#pragma once

#include <jvmti.h>

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "codemap/region.h"

namespace vmp::hotspot_adapter {

// Owns what a JVMTI function has allocated.
template <typename T>
class Allocated {
 public:
  explicit Allocated(jvmtiEnv& jvmti) : jvmti_(jvmti) {}
  Allocated(const Allocated&) = delete;
  Allocated& operator=(const Allocated&) = delete;
  ~Allocated() { jvmti_.Deallocate(reinterpret_cast<unsigned char*>(data)); }

  std::span<T> elements() const { return {data, static_cast<size_t>(count)}; }

  T* data = nullptr;
  jint count = 0;

 private:
  jvmtiEnv& jvmti_;
};

struct JavaClass {
  std::string name;  // Such as "java.util.HashMap$Node".
  std::string file;  // Such as "java/util/HashMap.java".
};

struct JavaMethod {
  SourcePosition PositionAt(jint bytecode_index) const;

  SourceFunction function;
  std::vector<PositionRow> lines;  // By offset in the bytecode.
};

JavaClass DescribeClass(jvmtiEnv& jvmti, jclass type);
JavaMethod DescribeMethod(jvmtiEnv& jvmti, const JavaClass& owner, jmethodID method);

// Returns the places in `code` that the compiler has described, in order. `records` is what
// CompiledMethodLoad has passed.
std::vector<CodeOffset> DescribedPlaces(const void* records, AddressRange code);

// Describes compiled methods. It remembers methods, since most are inlined in many places. Only one
// thread at a time may use it.
class CompiledSources {
 public:
  // Gives `region`, which has its range, its function, positions and inlined calls. `records` is
  // what CompiledMethodLoad has passed.
  void Describe(jvmtiEnv& jvmti, JNIEnv& jni, jmethodID method, const void* records,
                Region& region);

 private:
  const JavaMethod& Find(jvmtiEnv& jvmti, JNIEnv& jni, jmethodID method);

  std::unordered_map<jmethodID, JavaMethod> methods_;
};

}  // namespace vmp::hotspot_adapter
