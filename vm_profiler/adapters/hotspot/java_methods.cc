#include "vm_profiler/adapters/hotspot/java_methods.h"

#include <jvmticmlr.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace vmp::hotspot_adapter {
namespace {

std::span<const PCStackInfo> InlineRecords(const void* records) {
  for (const auto* record = static_cast<const jvmtiCompiledMethodLoadRecordHeader*>(records);
       record != nullptr; record = record->next) {
    if (record->kind != JVMTI_CMLR_INLINE_INFO) continue;
    const auto* found = reinterpret_cast<const jvmtiCompiledMethodLoadInlineRecord*>(record);
    return {found->pcinfo, static_cast<size_t>(found->numpcs)};
  }
  return {};
}

}  // namespace

SourcePosition JavaMethod::PositionAt(jint bytecode_index) const {
  // A method's entry has a negative index.
  const auto offset = static_cast<CodeOffset>(std::max(bytecode_index, 0));
  const auto next = std::ranges::upper_bound(lines, offset, {}, &PositionRow::start);
  return next != lines.begin() ? std::prev(next)->position : SourcePosition{function.line};
}

JavaClass DescribeClass(jvmtiEnv& jvmti, jclass type) {
  Allocated<char> signature(jvmti);
  if (jvmti.GetClassSignature(type, &signature.data, nullptr) != JVMTI_ERROR_NONE)
    return {"(unknown class)"};
  // It is such as "Ljava/util/Map;", and a hidden class has a dot before its suffix.
  const std::string_view text = signature.data;
  JavaClass described{std::string(text.substr(1, text.size() - 2))};
  if (Allocated<char> file(jvmti); jvmti.GetSourceFileName(type, &file.data) == JVMTI_ERROR_NONE)
    described.file = described.name.substr(0, described.name.rfind('/') + 1) + file.data;
  for (char& character : described.name) {
    if (character == '/' || character == '.') character = character == '/' ? '.' : '/';
  }
  return described;
}

JavaMethod DescribeMethod(jvmtiEnv& jvmti, const JavaClass& owner, jmethodID method) {
  Allocated<char> name(jvmti);
  const bool has_name =
      jvmti.GetMethodName(method, &name.data, nullptr, nullptr) == JVMTI_ERROR_NONE;
  JavaMethod described{
      {owner.name + '.' + (has_name ? name.data : "(unknown method)"), owner.file}};
  Allocated<jvmtiLineNumberEntry> table(jvmti);
  if (jvmti.GetLineNumberTable(method, &table.count, &table.data) != JVMTI_ERROR_NONE)
    return described;
  std::vector<PositionRow>& lines = described.lines;
  for (const auto [start, line] : table.elements())
    lines.push_back({static_cast<CodeOffset>(start), {static_cast<uint32_t>(line)}});
  // A class file may list its lines in any order, and several at one offset.
  std::ranges::stable_sort(lines, {}, &PositionRow::start);
  lines.erase(std::ranges::unique(lines, {}, &PositionRow::start).begin(), lines.end());
  if (!lines.empty()) described.function.line = lines[0].position.line;
  return described;
}

std::vector<CodeOffset> DescribedPlaces(const void* records, AddressRange code) {
  std::vector<CodeOffset> places;
  for (const PCStackInfo& record : InlineRecords(records)) {
    const size_t offset = Address::Of(record.pc) - code.start;
    if (offset <= code.size && (places.empty() || offset > Raw(places.back())))
      places.push_back(static_cast<CodeOffset>(offset));
  }
  return places;
}

const JavaMethod& CompiledSources::Find(jvmtiEnv& jvmti, JNIEnv& jni, jmethodID method) {
  if (const auto found = methods_.find(method); found != methods_.end()) return found->second;
  jclass owner = nullptr;
  jvmti.GetMethodDeclaringClass(method, &owner);
  JavaMethod described = DescribeMethod(jvmti, DescribeClass(jvmti, owner), method);
  jni.DeleteLocalRef(owner);
  return methods_[method] = std::move(described);
}

void CompiledSources::Describe(jvmtiEnv& jvmti, JNIEnv& jni, jmethodID method, const void* records,
                               Region& region) {
  constexpr size_t kMostMethods = 50'000;
  if (methods_.size() > kMostMethods) methods_.clear();
  region.function = Find(jvmti, jni, method).function;
  std::map<std::tuple<InlinedCallIndex, uint32_t, jmethodID>, InlinedCallIndex> calls;
  // A record has the address at which its instructions end, and lists the innermost method first.
  CodeOffset start{};
  for (const PCStackInfo& record : InlineRecords(records)) {
    const size_t end = Address::Of(record.pc) - region.range.start;
    if (end <= Raw(start) || end > region.range.size || record.numstackframes <= 0) continue;
    PositionRow row{std::exchange(start, static_cast<CodeOffset>(end))};
    for (jint depth = record.numstackframes - 1; depth >= 0; --depth) {
      const JavaMethod& frame = Find(jvmti, jni, record.methods[depth]);
      if (depth < record.numstackframes - 1) {
        const auto [call, is_new] =
            calls.try_emplace({row.inlined_call, row.position.line, record.methods[depth]},
                              static_cast<InlinedCallIndex>(calls.size()));
        if (is_new)
          region.inlined_calls.push_back({frame.function, row.position, row.inlined_call});
        row.inlined_call = call->second;
      }
      row.position = frame.PositionAt(record.bcis[depth]);
    }
    const PositionRow* last = region.positions.empty() ? nullptr : &region.positions.back();
    if (last == nullptr || last->position != row.position || last->inlined_call != row.inlined_call)
      region.positions.push_back(row);
  }
  if (Raw(start) < region.range.size) region.positions.push_back({start, {region.function.line}});
}

}  // namespace vmp::hotspot_adapter
