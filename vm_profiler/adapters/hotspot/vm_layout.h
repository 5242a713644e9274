// What the adapter reads from HotSpot's own structures, because JVMTI does not tell it.
#pragma once

#include <jni.h>

#include <string_view>
#include <vector>

#include "codemap/result.h"
#include "vm_profiler/adapters/hotspot/vm_structs.h"

namespace vmp::hotspot_adapter {

// One piece of the generated interpreter: a bytecode's code, a method's entry, and so on.
struct Codelet {
  AddressRange range;  // With its header.
  AddressRange code;
  std::string_view description;
  bool runs_bytecode = false;
};

// The parts of a compiled method. Offsets count from the start of its code.
struct CompiledLayout {
  enum class Compiler : uint8_t { kNone, kC1, kC2 };

  Compiler compiler = Compiler::kNone;  // kNone is for the wrapper of a native method.
  int32_t frame_bytes = 0;              // With the return address.
  std::vector<CodeOffset> entries;
  std::optional<CodeOffset> frame_complete;
  // After the method's own code come the stubs that pass its calls on to interpreted methods, and
  // then two handlers. A part that is empty starts where the next does.
  CodeOffset call_stubs{};
  CodeOffset exception_handler{};
  CodeOffset deopt_handler{};
  // A frame that awaits deoptimization is made to return to its handler. The place that it had
  // reached is then kept this far above its stack pointer.
  int32_t original_pc_slot = 0;
};

// It is immutable, so any thread may use it.
class VmLayout {
 public:
  // Fails if the VM's version or its structures are not those that the adapter knows.
  static Result<VmLayout> Read(VmStructs& structs);

  // The address that an interpreted frame of the method holds. Its class must stay loaded.
  static Address MethodOf(jmethodID method) { return Load<Address>(Address::Of(method)); }
  // It is empty for a native or an abstract method.
  AddressRange BytecodeOf(jmethodID method) const;
  // Call this once the VM has announced its interpreter.
  std::vector<Codelet> Codelets() const;
  // Call this only while the VM announces `code` as a compiled method, which keeps that in place.
  std::optional<CompiledLayout> LayoutOf(AddressRange code) const;

 private:
  explicit VmLayout(VmStructs& structs);

  std::optional<Address> FindBlob(Address code) const;

  Field const_method_, bytecode_size_;
  size_t const_method_size_;

  Field interpreter_, queue_start_, queue_size_, codelet_size_, codelet_description_,
      codelet_bytecode_;
  size_t codelet_header_size_;

  Field heaps_, array_size_, array_data_, heap_memory_, heap_segment_map_, heap_segment_shift_,
      space_low_, space_high_;
  size_t block_header_size_;

  Field frame_words_, frame_complete_, level_, stubs_, exception_handler_, deopt_handler_,
      original_pc_slot_, osr_entry_, verified_entry_;
};

}  // namespace vmp::hotspot_adapter
