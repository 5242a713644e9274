// Writes Chrome DevTools' .cpuprofile format. It has one timeline and no weights, so each sample is
// repeated once for each interval of its weight, and the threads follow one another.
#include <algorithm>
#include <deque>
#include <map>

#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/interner.h"
#include "vm_profiler/export/json.h"

namespace vmp::internal {
namespace {

// Ids start at 1, and parents come before their children.
enum class NodeId : uint32_t { kNone, kRoot };

class CpuProfileWriter {
 public:
  explicit CpuProfileWriter(const Profile& profile)
      : profile_(profile), by_stack_(profile.stacks.size()) {
    nodes_.push_back({NodeId::kRoot, &made_up_.emplace_back(Profile::Function{"(root)"})});
    const auto has_samples = [](const Profile::Thread& thread) { return !thread.samples.empty(); };
    const bool many_threads = std::ranges::count_if(profile.threads, has_samples) > 1;
    std::map<std::string, NodeId> processes = {{"", NodeId::kRoot}};
    for (const Profile::Thread& thread : profile.threads) {
      if (!has_samples(thread)) continue;
      const auto [process, is_new] = processes.try_emplace(ProcessOf(thread));
      if (is_new) process->second = AddMadeUpNode(NodeId::kRoot, process->first);
      const std::string name =
          "(thread " + std::to_string(Raw(thread.id)) + ": " + thread.name + ')';
      AddSamples(thread, many_threads ? AddMadeUpNode(process->second, name) : process->second);
    }
  }

  std::string Write() && {
    using std::chrono::duration_cast;
    using std::chrono::microseconds;
    const int64_t start =
        duration_cast<microseconds>(profile_.start_time.time_since_epoch()).count();
    const auto time_of = [this](int64_t sample) {
      return duration_cast<microseconds>(profile_.interval * sample).count();
    };
    json_.Object([&] {
      json_.Objects("nodes", nodes_, [this](const Node& node) { WriteNode(node); });
      json_.Member("startTime", start);
      json_.Member("endTime", start + time_of(std::ssize(samples_)));
      json_.Member("samples", samples_);
      json_.Column("timeDeltas", samples_, [&](const NodeId& sample) {
        const int64_t index = &sample - samples_.data();
        return index == 0 ? 0 : time_of(index) - time_of(index - 1);
      });
    });
    return json_.Finish();
  }

 private:
  struct Node {
    NodeId id;
    const Profile::Function* function;
    std::map<FunctionIndex, NodeId> callees;
    std::vector<NodeId> children;
    int64_t hits = 0;
    std::map<uint32_t, int64_t> hits_by_line;
  };
  // Caches a stack's node and hit count for the last thread that had that stack. `root` tells which
  // thread that was.
  struct Seen {
    NodeId root{}, node{};
    int64_t hits = 0;
  };

  Node& At(NodeId id) { return nodes_[Raw(id) - 1]; }

  NodeId AddNode(NodeId parent, const Profile::Function& function) {
    const auto id = static_cast<NodeId>(nodes_.size() + 1);
    nodes_.push_back({id, &function});
    At(parent).children.push_back(id);
    return id;
  }

  NodeId AddMadeUpNode(NodeId parent, const std::string& name) {
    return AddNode(parent, made_up_.emplace_back(Profile::Function{name}));
  }

  // Nodes are large, so visiting one for each sample would be slow. Hits are totalled by stack
  // first, and then added to each node once.
  void AddSamples(const Profile::Thread& thread, NodeId root) {
    const int64_t interval = std::max<int64_t>(profile_.interval.count(), 1);
    std::vector<StackIndex> sampled;
    int64_t owed = interval / 2;
    for (const Profile::Sample& sample : thread.samples) {
      owed += sample.weight;
      const int64_t hits = owed / interval;
      if (hits == 0) continue;
      owed %= interval;
      Seen& seen = by_stack_[Raw(sample.stack)];
      if (seen.root != root) AddPath(sample.stack, root);
      if (seen.hits == 0) sampled.push_back(sample.stack);
      seen.hits += hits;
      samples_.insert(samples_.end(), static_cast<size_t>(hits), seen.node);
    }
    for (const StackIndex stack : sampled) {
      const Seen& seen = by_stack_[Raw(stack)];
      At(seen.node).hits += seen.hits;
      if (const uint32_t line = profile_[profile_[stack].frame].position.line)
        At(seen.node).hits_by_line[line] += seen.hits;
    }
  }

  void AddPath(StackIndex stack, NodeId root) {
    std::vector<StackIndex> missing;
    for (; stack != StackIndex::kNone && by_stack_[Raw(stack)].root != root;
         stack = profile_[stack].caller)
      missing.push_back(stack);
    NodeId node = stack != StackIndex::kNone ? by_stack_[Raw(stack)].node : root;
    for (; !missing.empty(); missing.pop_back()) {
      const FunctionIndex function = profile_[profile_[missing.back()].frame].function;
      const auto [callee, is_new] = At(node).callees.try_emplace(function);
      if (is_new) callee->second = AddNode(node, profile_[function]);
      node = callee->second;
      by_stack_[Raw(missing.back())] = {root, node};
    }
  }

  void WriteNode(const Node& node) {
    json_.Member("id", node.id);
    json_.ObjectMember("callFrame", [&] {
      const Profile::Function& function = *node.function;
      json_.Member("functionName", NameOrAnonymous(function.name));
      json_.Member("scriptId",
                   std::to_string(function.file.empty() ? 0 : scripts_(function.file) + 1));
      json_.Member("url", function.file);
      json_.Member("lineNumber", int64_t{function.line} - 1);
      json_.Member("columnNumber", function.line != 0 ? 0 : -1);
    });
    json_.Member("hitCount", node.hits);
    json_.Member("children", node.children);
    if (node.hits_by_line.empty()) return;
    json_.Objects("positionTicks", node.hits_by_line, [this](const auto& entry) {
      json_.Member("line", entry.first);
      json_.Member("ticks", entry.second);
    });
  }

  const Profile& profile_;
  std::vector<Seen> by_stack_;
  std::deque<Profile::Function> made_up_;  // For the root, the processes and the threads.
  std::deque<Node> nodes_;
  std::vector<NodeId> samples_;
  Interner<std::string> scripts_;
  Json json_;
};

}  // namespace

std::string ToCpuProfile(const Profile& profile) { return CpuProfileWriter(profile).Write(); }

}  // namespace vmp::internal
