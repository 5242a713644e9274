#pragma once

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "codemap/address.h"

namespace vmp::internal {

// The fields of one protobuf message, by number. They may have come in any order, and repeated
// numbers packed or not. It views the bytes. Its methods throw protozero::exception.
class PprofMessage {
 public:
  explicit PprofMessage(std::string_view bytes) {
    for (protozero::pbf_reader in(bytes.data(), bytes.size()); in.next();) {
      Field field{in.tag()};
      if (in.wire_type() == protozero::pbf_wire_type::varint) {
        field.number = in.get_uint64();
      } else if (in.wire_type() == protozero::pbf_wire_type::length_delimited) {
        const protozero::data_view view = in.get_view();
        field.bytes = std::string_view(view.data(), view.size());
      } else {
        in.skip();
        continue;
      }
      fields_.push_back(field);
    }
  }

  std::optional<uint64_t> Find(auto tag) const {
    std::optional<uint64_t> last;
    for (const Field& field : fields_) {
      if (field.tag == Raw(tag) && !field.bytes) last = field.number;
    }
    return last;
  }
  uint64_t Number(auto tag) const { return Find(tag).value_or(0); }

  std::vector<uint64_t> Numbers(auto tag) const {
    std::vector<uint64_t> numbers;
    for (const Field& field : fields_) {
      if (field.tag != Raw(tag)) continue;
      if (!field.bytes) {
        numbers.push_back(field.number);
        continue;
      }
      const char* const end = field.bytes->data() + field.bytes->size();
      for (const char* next = field.bytes->data(); next != end;)
        numbers.push_back(protozero::decode_varint(&next, end));
    }
    return numbers;
  }

  // Each is a string, or a message.
  std::vector<std::string_view> Parts(auto tag) const {
    std::vector<std::string_view> parts;
    for (const Field& field : fields_) {
      if (field.tag == Raw(tag) && field.bytes) parts.push_back(*field.bytes);
    }
    return parts;
  }
  std::string_view Part(auto tag) const {
    const std::vector<std::string_view> parts = Parts(tag);
    return parts.empty() ? std::string_view() : parts.back();
  }

 private:
  struct Field {
    protozero::pbf_tag_type tag = 0;
    uint64_t number = 0;
    std::optional<std::string_view> bytes;
  };

  std::vector<Field> fields_;
};

}  // namespace vmp::internal
