#include "vm_profiler/adapters/hotspot/vm_layout.h"

#include <algorithm>

namespace vmp::hotspot_adapter {

Result<VmLayout> VmLayout::Read(VmStructs& structs) {
  // No table says what a jmethodID points at, so a later version cannot be trusted.
  constexpr uint64_t kOldest = 17;
  constexpr uint64_t kNewest = 25;
  const auto version = structs.FindIfPresent("Abstract_VM_Version::_vm_major_version");
  if (!version) return InvalidArgument("this JVM is not HotSpot");
  if (version->In() < kOldest || version->In() > kNewest) {
    return InvalidArgument("this is HotSpot " + std::to_string(version->In()) +
                           ", and the adapter knows 17 to 25");
  }
  const VmLayout layout(structs);
  if (!structs.missing().empty())
    return InvalidArgument("this HotSpot does not describe " + structs.missing());
  return layout;
}

VmLayout::VmLayout(VmStructs& structs)
    : const_method_(structs.Find({"Method::_constMethod"})),
      bytecode_size_(structs.Find({"ConstMethod::_code_size"})),
      const_method_size_(structs.SizeOf("ConstMethod")),
      interpreter_(structs.Find({"AbstractInterpreter::_code"})),
      queue_start_(structs.Find({"StubQueue::_stub_buffer"})),
      queue_size_(structs.Find({"StubQueue::_queue_end"})),
      codelet_size_(structs.Find({"InterpreterCodelet::_size"})),
      codelet_description_(structs.Find({"InterpreterCodelet::_description"})),
      codelet_bytecode_(structs.Find({"InterpreterCodelet::_bytecode"})),
      codelet_header_size_(structs.SizeOf("InterpreterCodelet")),
      heaps_(structs.Find({"CodeCache::_heaps"})),
      array_size_(structs.Find({"GrowableArrayBase::_len"})),
      array_data_(structs.Find({"GrowableArray<int>::_data"})),
      heap_memory_(structs.Find({"CodeHeap::_memory"})),
      heap_segment_map_(structs.Find({"CodeHeap::_segmap"})),
      heap_segment_shift_(structs.Find({"CodeHeap::_log2_segment_size"})),
      space_low_(structs.Find({"VirtualSpace::_low"})),
      space_high_(structs.Find({"VirtualSpace::_high"})),
      block_header_size_(structs.SizeOf("HeapBlock")),
      frame_words_(structs.Find({"CodeBlob::_frame_size"})),
      frame_complete_(structs.Find({"CodeBlob::_frame_complete_offset"})),
      level_(structs.Find({"nmethod::_comp_level"})),
      stubs_(structs.Find({"nmethod::_stub_offset"})),
      exception_handler_(structs.Find({"nmethod::_exception_offset"})),
      deopt_handler_(
          structs.Find({"CompiledMethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset"})),
      original_pc_slot_(structs.Find({"nmethod::_orig_pc_offset"})),
      osr_entry_(structs.Find({"nmethod::_osr_entry_point"})),
      verified_entry_(
          structs.Find({"nmethod::_verified_entry_point", "nmethod::_verified_entry_offset"})) {}

AddressRange VmLayout::BytecodeOf(jmethodID method) const {
  const Address const_method = const_method_.PointerIn(MethodOf(method));
  return {const_method + const_method_size_, bytecode_size_.In(const_method)};
}

std::vector<Codelet> VmLayout::Codelets() const {
  constexpr uint64_t kLastBytecode = 255;
  const Address queue = interpreter_.PointerIn();
  const AddressRange all{queue_start_.PointerIn(queue), queue_size_.In(queue)};
  std::vector<Codelet> codelets;
  for (Address next = all.start; all.Contains(next); next = codelets.back().range.end()) {
    const AddressRange range{next, codelet_size_.In(next)};
    if (range.size <= codelet_header_size_ || range.end() > all.end()) return {};
    // Zeros align the code, by an amount that depends on the CPU.
    Address code = next + codelet_header_size_;
    while (code < range.end() && Load<uint8_t>(code) == 0) code = code + 1;
    const char* description = codelet_description_.PointerIn(next).As<const char>();
    codelets.push_back({range,
                        {code, range.end() - code},
                        description != nullptr ? description : "",
                        codelet_bytecode_.In(next) <= kLastBytecode});
  }
  return codelets;
}

// A code heap has a byte for each of its segments. That is zero in a block's first segment, and
// otherwise says how far back to look next.
std::optional<Address> VmLayout::FindBlob(Address code) const {
  constexpr uint8_t kFree = 0xff;
  const Address heaps = heaps_.PointerIn();
  for (size_t i = 0; i < array_size_.In(heaps); ++i) {
    const auto heap = Load<Address>(array_data_.PointerIn(heaps) + i * sizeof(Address));
    const Address start = space_low_.PointerIn(heap + heap_memory_.offset);
    if (code < start || code >= space_high_.PointerIn(heap + heap_memory_.offset)) continue;
    const auto* map = space_low_.PointerIn(heap + heap_segment_map_.offset).As<const uint8_t>();
    const uint64_t shift = heap_segment_shift_.In(heap);
    size_t segment = (code - start) >> shift;
    for (uint8_t back = map[segment]; back != 0; back = map[segment -= back]) {
      if (back == kFree || back > segment) return std::nullopt;
    }
    return start + (segment << shift) + block_header_size_;
  }
  return std::nullopt;
}

std::optional<CompiledLayout> VmLayout::LayoutOf(AddressRange code) const {
  using Compiler = CompiledLayout::Compiler;
  constexpr uint64_t kLevelOfC2 = 4;
  const std::optional<Address> blob = FindBlob(code.start);
  if (!blob) return std::nullopt;
  const auto offset_of = [code](Address place) {
    return code.Contains(place) ? std::optional(static_cast<CodeOffset>(place - code.start))
                                : std::nullopt;
  };
  // Some fields hold an address in one version, and an offset from `base` in another.
  const auto read = [&](Field field, Address base) {
    return offset_of(field.size == sizeof(Address) ? field.PointerIn(*blob)
                                                   : base + field.In(*blob));
  };
  const auto verified_entry = read(verified_entry_, code.start);
  const uint64_t level = level_.In(*blob);
  if (!verified_entry || level > kLevelOfC2) return std::nullopt;

  const auto end = static_cast<CodeOffset>(code.size);
  CompiledLayout layout{.entries = {CodeOffset{}, *verified_entry},
                        .call_stubs = end,
                        .exception_handler = end,
                        .deopt_handler = end};
  if (level == 0) return layout;
  layout.compiler = level == kLevelOfC2 ? Compiler::kC2 : Compiler::kC1;
  layout.frame_bytes = static_cast<int32_t>(frame_words_.In(*blob)) * kWordSize;
  if (const auto osr_entry = read(osr_entry_, *blob)) layout.entries.push_back(*osr_entry);
  // A frame that is never complete has -1 here, and no prologue is as long as that reads.
  if (const uint64_t complete = frame_complete_.In(*blob); complete < INT16_MAX)
    layout.frame_complete = offset_of(code.start + complete);
  const auto stubs = read(stubs_, *blob);
  const auto exception_handler = read(exception_handler_, *blob);
  const auto deopt_handler = read(deopt_handler_, *blob);
  if (stubs && exception_handler && deopt_handler && exception_handler >= stubs &&
      deopt_handler > exception_handler) {
    layout.call_stubs = *stubs;
    layout.exception_handler = *exception_handler;
    // A return address is looked up one byte early.
    layout.deopt_handler = CodeOffset{Raw(*deopt_handler) - 1};
    layout.original_pc_slot = static_cast<int32_t>(original_pc_slot_.In(*blob));
  }
  return layout;
}

}  // namespace vmp::hotspot_adapter
