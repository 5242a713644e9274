// Lets a scope that only views its text be given a temporary string. It is not part of the API.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

namespace vmp::internal {

// The type of an argument that owns text, and is destroyed at the end of the call's statement.
template <typename Text>
concept TemporaryText = !std::is_reference_v<Text> && !std::is_trivially_destructible_v<Text>;

// Two pieces of text, of which those that came from temporaries are copies. An empty one takes a
// single word, since most scopes need no copy.
class KeptText {
 public:
  KeptText() = default;
  template <typename First, typename Second>
  KeptText(First&& first, Second&& second) : pieces_(std::make_unique<std::array<Piece, 2>>()) {
    (*pieces_)[0].Set(std::forward<First>(first), TemporaryText<First>);
    (*pieces_)[1].Set(std::forward<Second>(second), TemporaryText<Second>);
  }

  // Neither is for an empty one. What they view stays in place when this is moved.
  std::string_view first() const { return (*pieces_)[0].view; }
  std::string_view second() const { return (*pieces_)[1].view; }

 private:
  struct Piece {
    void Set(std::string_view text, bool must_copy) {
      if (must_copy) copy = text;
      view = must_copy ? copy : text;
    }

    std::string copy;
    std::string_view view;
  };

  std::unique_ptr<std::array<Piece, 2>> pieces_;
};

}  // namespace vmp::internal
