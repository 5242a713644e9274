#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <concepts>
#include <functional>
#include <optional>
#include <ranges>
#include <string>

#include "vm_profiler/export/text.h"

namespace vmp::internal {

// Writes JSON through RapidJSON, choosing the JSON type from the value's C++ type. If a value is a
// function with no parameters, it is called, and must write the JSON value itself.
class Json {
 public:
  std::string Finish() const { return {buffer_.GetString(), buffer_.GetSize()}; }

  void Object(const std::invocable auto& write_members) {
    writer_.StartObject();
    write_members();
    writer_.EndObject();
  }

  void Member(const char* key, const auto& value) {
    writer_.Key(key);
    Write(value);
  }
  void ObjectMember(const char* key, const std::invocable auto& write_members) {
    Member(key, [&] { Object(write_members); });
  }
  // Writes an array that holds the result of `project` for each item.
  void Column(const char* key, const auto& items, const auto& project) {
    Member(key,
           [&] { Array(items, [&](const auto& item) { Write(std::invoke(project, item)); }); });
  }
  void ConstantColumn(const char* key, const auto& items, const auto& value) {
    Column(key, items, [&value](const auto&) { return value; });
  }
  // Writes an array that holds an object for each item.
  void Objects(const char* key, const auto& items, const auto& write_members) {
    Member(key,
           [&] { Array(items, [&](const auto& item) { Object([&] { write_members(item); }); }); });
  }
  // Writes an object of equally long columns, and their length.
  void Table(const char* key, const auto& rows, const std::invocable auto& write_columns) {
    ObjectMember(key, [&] {
      write_columns();
      Member("length", rows.size());
    });
  }
  // Writes `json` verbatim. This suits a constant that is easier to read as JSON text.
  void Literal(const char* key, std::string_view json) {
    writer_.Key(key);
    writer_.RawValue(json.data(), json.size(), rapidjson::kObjectType);
  }

  template <typename T>
  void Write(const T& value) {
    if constexpr (std::invocable<T>) {
      value();
    } else if constexpr (std::same_as<T, std::nullptr_t>) {
      writer_.Null();
    } else if constexpr (std::same_as<T, bool>) {
      writer_.Bool(value);
    } else if constexpr (std::is_enum_v<T> || std::integral<T>) {
      writer_.Int64(static_cast<int64_t>(value));
    } else if constexpr (std::floating_point<T>) {
      writer_.Double(value);
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      const std::string text = ValidUtf8(value);
      writer_.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
    } else if constexpr (std::ranges::range<T>) {
      Array(value, [&](const auto& item) { Write(item); });
    } else {
      value.has_value() ? Write(*value) : Write(nullptr);
    }
  }

 private:
  void Array(const auto& items, const auto& write_item) {
    writer_.StartArray();
    for (const auto& item : items) write_item(item);
    writer_.EndArray();
  }

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_{buffer_};
};

}  // namespace vmp::internal
