#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/slist.hpp>

#include "codemap/address.h"
#include "codemap/internal/epochs.h"
#include "codemap/internal/published.h"

namespace vmp::internal {

// Items by start address: a B+ tree that copies whatever it changes, so that readers need no lock.
//
// Invariant: a change becomes visible in one store: of a new root, or, if it stays within one leaf,
// of the pointer to that leaf's copy. Nothing else in a node changes once it is built. So a lookup
// sees the tree before a change or after it, even from a signal that interrupted the writer.
// Replaced nodes stay allocated until Reclaim.
class RangeTree {
 public:
  // The base of whatever a tree holds. The tree does not own its items.
  struct Item {};

  // A word of the caller's own, which the leaf keeps beside the item. A lookup that needs no more
  // than this is spared a cache miss on the item.
  enum class Summary : uint64_t { kNone = 0 };

  struct Entry {
    Address start;
    Item* item = nullptr;  // Null if there is no such entry.
    Summary summary = Summary::kNone;
  };

  RangeTree() = default;
  RangeTree(const RangeTree&) = delete;
  RangeTree& operator=(const RangeTree&) = delete;
  ~RangeTree();

  // The last published entry that starts at or before `address`. Async-signal-safe; the caller
  // holds an epoch pin.
  Entry Floor(Address address) const {
    const Node* root = published_.load();
    return root != nullptr ? Floor(root, address) : Entry();
  }
  // Where a reader in another process finds the root.
  Address root_pointer() const { return Address::Of(&published_); }

  // The rest is for one writer at a time. An edit that runs out of memory discards the whole draft.
  Entry DraftFloor(Address address);
  // An entry must start at `start`.
  void Erase(Address start) { Edit({start, nullptr}); }
  // Makes one last change, which erases if it has no item, and otherwise inserts where no entry
  // starts. The caller then ends the epoch.
  void PublishWith(Entry change, Epoch current);
  // Frees the nodes that were unlinked before `oldest_pinned`.
  void Reclaim(Epoch oldest_pinned);
  // For the child of a fork that caught the writer at work. It goes on from the published tree,
  // and leaks every other node.
  void AbandonDraft();

 private:
  static constexpr size_t kMaxEntries = PublishedNode::kMaxEntries;
  static constexpr size_t kMinEntries = kMaxEntries / 4;  // Except in the root.

  struct Node;
  struct Target {  // NOLINT(bugprone-tagged-union-member-count): the node has the tag.
    union {
      Node* child;
      Item* item;
    };
    Summary summary;  // Only in a leaf.
  };
  struct Contents {
    bool is_leaf = true;
    size_t count = 0;
    // In an inner node, the first key under each child. Those past `count` are the highest address.
    std::array<Address, kMaxEntries> keys;
    std::array<Target, kMaxEntries> targets;
  };
  static_assert(sizeof(Contents) == sizeof(PublishedNode));
  // The hook keeps no state of its own, so AbandonDraft need not visit the nodes.
  struct Node : Contents,
                boost::intrusive::slist_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::normal_link>> {
    // How many keys are at or before `address`.
    size_t Rank(Address address) const;

    Epoch unlinked_in = Epoch::kNone;
    Node* built_before = nullptr;  // In the same draft.
  };
  using NodeList = boost::intrusive::slist<Node, boost::intrusive::cache_last<true>>;
  class Entries;

  static Entry Floor(const Node* node, Address address);
  static void DeleteSubtree(Node* node);
  Node* NewNode();
  Node** LinkToLeafOf(Address address);
  bool TryReplacingLeaf(Entry change);
  void Edit(Entry change);
  Entries Edited(Node& node, Entry change);

  std::atomic<Node*> published_{nullptr};
  Node* draft_ = nullptr;
  Node* last_built_in_draft_ = nullptr;
  Node** last_leaf_link_ = nullptr;  // It lies in an inner node of the draft, or is null.
  NodeList replaced_in_draft_;
  NodeList unlinked_;  // In ascending order of epoch.
};

}  // namespace vmp::internal
