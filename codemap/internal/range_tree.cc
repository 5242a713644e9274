#include "codemap/internal/range_tree.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace vmp::internal {

// The contents of a node in the making, which may be too few or too many for one node.
class RangeTree::Entries {
 public:
  explicit Entries(bool is_leaf) : is_leaf_(is_leaf) {}

  size_t count() const { return count_; }
  // The only child, if there is exactly one.
  Node* OnlyChild() const { return !is_leaf_ && count_ == 1 ? targets_[0].child : nullptr; }

  void Append(Address key, Target target) {
    keys_[count_] = key;
    targets_[count_++] = target;
  }
  void Append(Entry entry) { Append(entry.start, {{.item = entry.item}, entry.summary}); }
  void Append(const Node& node, size_t from, size_t to) {
    Append(node.keys.data() + from, node.targets.data() + from, to - from);
  }
  void Append(const Entries& other) {
    Append(other.keys_.data(), other.targets_.data(), other.count_);
  }

  // Builds as few equally full nodes as hold the entries, and appends them to `parent`.
  void BuildNodesUnder(Entries& parent, RangeTree& tree) const {
    const size_t node_count = (count_ + kMaxEntries - 1) / kMaxEntries;
    for (size_t i = 0; i < node_count; ++i) {
      const size_t from = count_ * i / node_count;
      Node* node = tree.NewNode();
      node->is_leaf = is_leaf_;
      node->count = count_ * (i + 1) / node_count - from;
      node->keys.fill(Address(UINTPTR_MAX));
      std::copy_n(keys_.data() + from, node->count, node->keys.data());
      std::copy_n(targets_.data() + from, node->count, node->targets.data());
      parent.Append(node->keys[0], {{.child = node}, Summary::kNone});
    }
  }

 private:
  void Append(const Address* keys, const Target* targets, size_t count) {
    std::copy_n(keys, count, keys_.data() + count_);
    std::copy_n(targets, count, targets_.data() + count_);
    count_ += count;
  }

  // At most a full node is merged with one that is too small.
  static constexpr size_t kCapacity = kMaxEntries + kMinEntries;

  bool is_leaf_;
  size_t count_ = 0;
  std::array<Address, kCapacity> keys_;
  std::array<Target, kCapacity> targets_;
};

// Counting keys is faster than a binary search here: there is no branch to mispredict, and the
// cache misses overlap.
size_t RangeTree::Node::Rank(Address address) const {
  constexpr size_t kPerLine = 8;
  size_t line = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < kMaxEntries; i += kPerLine) {
    __builtin_prefetch(&targets[i]);
    __builtin_prefetch(&targets[i + kPerLine / 2]);
    line += i > 0 && keys[i] <= address ? kPerLine : 0;
  }
  size_t rank = line;
#pragma GCC unroll 8
  for (size_t i = 0; i < kPerLine; ++i) rank += static_cast<size_t>(keys[line + i] <= address);
  return std::min(rank, count);
}

RangeTree::~RangeTree() {
  DeleteSubtree(draft_);
  replaced_in_draft_.clear_and_dispose(std::default_delete<Node>());
  unlinked_.clear_and_dispose(std::default_delete<Node>());
}

void RangeTree::DeleteSubtree(Node* node) {
  if (node == nullptr) return;
  if (!node->is_leaf) {
    for (size_t i = 0; i < node->count; ++i) DeleteSubtree(node->targets[i].child);
  }
  delete node;
}

RangeTree::Entry RangeTree::Floor(const Node* node, Address address) {
  while (node != nullptr) {
    const size_t rank = node->Rank(address);
    if (rank == 0) break;
    const Target& target = node->targets[rank - 1];
    if (node->is_leaf) return {node->keys[rank - 1], target.item, target.summary};
    node = std::atomic_ref(const_cast<Node*&>(target.child)).load();
  }
  return {};
}

// Returns null if the root is the only leaf, or if the address comes before every key. A change
// looks at the same place several times, and a JIT's next one is often beside it, so this tries the
// last leaf first.
RangeTree::Node** RangeTree::LinkToLeafOf(Address address) {
  if (const Node* leaf = last_leaf_link_ != nullptr ? *last_leaf_link_ : nullptr;
      leaf != nullptr && leaf->keys[0] <= address && address <= leaf->keys[leaf->count - 1])
    return last_leaf_link_;
  Node** link = nullptr;
  for (Node* node = draft_; node != nullptr && !node->is_leaf; node = *link) {
    const size_t rank = node->Rank(address);
    if (rank == 0) return nullptr;
    link = &node->targets[rank - 1].child;
  }
  return last_leaf_link_ = link;
}

RangeTree::Entry RangeTree::DraftFloor(Address address) {
  Node* const* link = LinkToLeafOf(address);
  return Floor(link != nullptr ? *link : draft_, address);
}

RangeTree::Node* RangeTree::NewNode() {
  auto* node = new Node;
  node->built_before = std::exchange(last_built_in_draft_, node);
  return node;
}

// A change with an item inserts, and one without erases.
void RangeTree::Edit(Entry change) try {
  last_leaf_link_ = nullptr;
  Entries top(/*is_leaf=*/true);
  if (draft_ == nullptr) {
    top.Append(change);
  } else {
    top = Edited(*draft_, change);
  }
  while (top.count() > 0 && top.OnlyChild() == nullptr) {
    Entries above(/*is_leaf=*/false);
    top.BuildNodesUnder(above, *this);
    top = above;
  }
  draft_ = top.OnlyChild();
} catch (const std::bad_alloc&) {
  replaced_in_draft_.clear();
  while (Node* node = last_built_in_draft_) {
    last_built_in_draft_ = node->built_before;
    delete node;
  }
  draft_ = published_.load();
  throw;
}

// Retires `node` and returns what it would hold after the change.
RangeTree::Entries RangeTree::Edited(Node& node, Entry change) {
  replaced_in_draft_.push_back(node);
  const size_t rank = node.Rank(change.start);
  Entries result(node.is_leaf);
  if (node.is_leaf) {
    const bool inserting = change.item != nullptr;
    result.Append(node, 0, inserting ? rank : rank - 1);
    if (inserting) result.Append(change);
    result.Append(node, rank, node.count);
    return result;
  }

  // The children from `first` to `last` are rebuilt from `below`.
  size_t first = std::max<size_t>(rank, 1) - 1;
  size_t last = first;
  Entries below = Edited(*node.targets[first].child, change);
  if (below.count() < kMinEntries) {
    const bool merge_left = first > 0;
    Node& sibling = *node.targets[merge_left ? --first : ++last].child;
    replaced_in_draft_.push_back(sibling);
    Entries merged(sibling.is_leaf);
    if (merge_left) merged.Append(sibling, 0, sibling.count);
    merged.Append(below);
    if (!merge_left) merged.Append(sibling, 0, sibling.count);
    below = merged;
  }
  result.Append(node, 0, first);
  below.BuildNodesUnder(result, *this);
  result.Append(node, last + 1, node.count);
  return result;
}

// A short cut that copies one leaf instead of the whole path to it. It returns false if the leaf
// would split, merge or get another first key.
bool RangeTree::TryReplacingLeaf(Entry change) {
  Node** const link = replaced_in_draft_.empty() ? LinkToLeafOf(change.start) : nullptr;
  if (link == nullptr) return false;
  Node* const node = *link;
  const size_t rank = node->Rank(change.start);
  const bool inserting = change.item != nullptr;
  const bool fits =
      inserting ? rank > 0 && node->count < kMaxEntries : rank > 1 && node->count > kMinEntries;
  if (!fits) return false;

  auto* copy = new Node;
  copy->count = inserting ? node->count + 1 : node->count - 1;
  const auto copy_edited = [&](const auto& from, auto added, auto& to) {
    auto* next = std::copy_n(from.data(), inserting ? rank : rank - 1, to.data());
    if (inserting) *next++ = added;
    std::copy_n(from.data() + rank, node->count - rank, next);
  };
  copy->keys.fill(Address(UINTPTR_MAX));
  copy_edited(node->keys, change.start, copy->keys);
  copy_edited(node->targets, Target{{.item = change.item}, change.summary}, copy->targets);
  std::atomic_ref(*link).store(copy);
  replaced_in_draft_.push_back(*node);
  return true;
}

void RangeTree::PublishWith(Entry change, Epoch current) {
  if (!TryReplacingLeaf(change)) {
    Edit(change);
    published_.store(draft_);
  }
  last_built_in_draft_ = nullptr;
  for (Node& node : replaced_in_draft_) node.unlinked_in = current;
  unlinked_.splice_after(unlinked_.last(), replaced_in_draft_);
}

void RangeTree::AbandonDraft() {
  draft_ = published_.load();
  last_built_in_draft_ = nullptr;
  last_leaf_link_ = nullptr;
  std::construct_at(&replaced_in_draft_);
  std::construct_at(&unlinked_);
}

void RangeTree::Reclaim(Epoch oldest_pinned) {
  while (!unlinked_.empty() && unlinked_.front().unlinked_in < oldest_pinned) {
    unlinked_.pop_front_and_dispose(std::default_delete<Node>());
  }
}

}  // namespace vmp::internal
