// The numbers of the fields in pprof's profile.proto, and of those that we add to it.
//
// Ours begin at kFirstOwnField. Other tools skip them, and with them `vmp report` gets back what
// the format has no place for. Files outlive releases, so a number or an enumerator's value must
// never change its meaning, and a reader must manage without any of them.
#pragma once

#include <protozero/types.hpp>

namespace vmp::internal::pprof {

using Tag = protozero::pbf_tag_type;
inline constexpr Tag kFirstOwnField = 2000;

enum class ProfileField : Tag {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kString,
  kTimeNanos = 9,
  kDurationNanos,
  kPeriodType,
  kPeriod,
  kDefaultSampleType = 14,
  kDetails = kFirstOwnField,
  kCode,
  kSource,
};
enum class ValueTypeField : Tag { kType = 1, kUnit };
enum class SampleField : Tag {
  kLocationIds = 1,
  kValues,
  kLabel,
  // Packed, with three numbers for each of the samples that were added up: the nanoseconds since
  // the one before, its weight and its CPU time.
  kEach = kFirstOwnField,
  kQuality,  // A Profile::Sample::Quality.
  kEnd,      // A WalkEnd.
};
enum class LabelField : Tag { kKey = 1, kString, kNumber };
enum class MappingField : Tag {
  kId = 1,
  kStart,
  kLimit,
  kFileOffset,
  kFile,
  kBuildId,
  kHasFunctions,
  kHasFiles,
  kHasLines,
  kHasInlineFrames,
};
enum class LocationField : Tag {
  kId = 1,
  kMappingId,
  kAddress,
  kLine,
  kTier = kFirstOwnField,
  kProvenance,
  kCode,  // Counts the profile's kCode fields from 1.
  kCodeOffset,
};
enum class LineField : Tag { kFunctionId = 1, kLine, kColumn };
enum class FunctionField : Tag {
  kId = 1,
  kName,
  kSystemName,
  kFile,
  kStartLine,
  kKind = kFirstOwnField
};

// These messages are ours alone. They hold their texts, rather than indexes into the string table.
enum class DetailsField : Tag {
  kProgram = 1,
  kProcessId,
  kClock,
  kCpu,
  kWarning,
  kLostToFullBuffer,
  kLostToOverload,
  kHasEachSample,
  kKeepsCode,
  kAllocationInterval,
};
enum class CodeField : Tag { kStart = 1, kBytes };
enum class SourceField : Tag { kFile = 1, kText };

}  // namespace vmp::internal::pprof
