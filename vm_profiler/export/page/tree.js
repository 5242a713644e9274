// The call tree that the graph draws. A node's children are found only when they are asked for, so
// the work depends on the size of the window rather than of the profile.
import {addTo, profile, TIERS, tierOf} from './data.js';

/**
 * @typedef {object} TreeNode The stacks that share a path.
 * @property {TreeNode | null} parent
 * @property {number} key Tells it from its siblings.
 * @property {number} function An index, ROOT or TOO_NARROW.
 * @property {number} total
 * @property {number} before The part of the total that is from the earlier run.
 * @property {number[]} stacks Those whose leaf is this node's frame.
 * @property {number[]} leaves Only in an inverted tree: the whole stack that each of those is from.
 * @property {TreeNode[]} [children]
 */

export const ROOT = -1;
export const TOO_NARROW = -2; // Stands for all of a node's children that are too narrow to draw.
const KEYS_PER_FUNCTION = 2 * TIERS.length + 1;

/** @type {(parent: TreeNode | null, key: number, index: number) => TreeNode} */
export const newNode = (parent, key, index) => ({parent, key, function: index, total: 0, before: 0, stacks: [], leaves: []});

export class Tree {
  /**
   * @param {import('./selection.js').StackSelection} selection
   * @param {boolean} isMerged Whether a function's tiers share a node.
   * @param {boolean} isInverted
   */
  constructor(selection, isMerged, isInverted) {
    this.selection = selection;
    this.isMerged = isMerged;
    this.isInverted = isInverted;
    this.root = {...newNode(null, 0, ROOT), total: selection.total, before: selection.totalBefore, stacks: [-1]};
  }

  /** @type {(stack: number) => number} */
  keyOf(stack) {
    const site = this.selection.stacks.sites[stack];
    const variant = this.isMerged ? 0 : 1 + 2 * tierOf(site) + profile.sites.inlined[site];
    return profile.sites.functions[site] * KEYS_PER_FUNCTION + variant;
  }

  /** @type {(node: TreeNode, member: number) => number} */
  weightOf(node, member) {
    return this.isInverted ? this.selection.self[node.leaves[member]] : this.selection.totals[node.stacks[member]];
  }

  /** Widest first. @type {(node: TreeNode) => TreeNode[]} */
  childrenOf(node) {
    if (node.children) return node.children;
    const {selection} = this;
    /** @type {Map<number, TreeNode>} */
    const byKey = new Map();
    /** @type {(stack: number, leaf?: number) => void} */
    const add = (stack, leaf) => {
      const key = this.keyOf(stack);
      let child = byKey.get(key);
      if (!child) byKey.set(key, (child = newNode(node, key, selection.functionOf(stack))));
      child.stacks.push(stack);
      if (leaf !== undefined) child.leaves.push(leaf);
      child.total += leaf === undefined ? selection.totals[stack] : selection.self[leaf];
      child.before += leaf === undefined ? selection.totalsBefore[stack] : selection.before[leaf];
    };
    node.stacks.forEach((stack, member) => {
      if (!this.isInverted) {
        for (let callee = selection.firstCallee(stack); callee >= 0; callee = selection.nextSiblings[callee]) add(callee);
      } else if (stack < 0) {
        selection.self.forEach((self, leaf) => self > 0 && add(leaf, leaf));
      } else if (selection.stacks.callers[stack] >= 0) {
        add(selection.stacks.callers[stack], node.leaves[member]);
      }
    });
    node.children = [...byKey.values()].sort((a, b) => b.total - a.total || a.key - b.key);
    return node.children;
  }

  /**
   * Divides a node's weight by something about its frame.
   * @type {(node: TreeNode, ofSite: (site: number) => number) => Map<number, number>}
   */
  split(node, ofSite) {
    /** @type {Map<number, number>} */
    const parts = new Map();
    if (node.function < 0) return parts;
    node.stacks.forEach((stack, member) => addTo(parts, ofSite(this.selection.stacks.sites[stack]), this.weightOf(node, member)));
    return parts;
  }

  /** From the root's child down to the node. @type {(node: TreeNode) => number[]} */
  pathOf(node) {
    const keys = [];
    for (let next = node; next.parent; next = next.parent) keys.push(next.key);
    return keys.reverse();
  }

  /**
   * Finds the node for a path, which may be from a tree that had other settings. It passes over the
   * functions that this tree lacks, and with no exact match takes the widest node of a function.
   * @type {(keys: number[]) => TreeNode}
   */
  follow(keys) {
    let node = this.root;
    for (const key of keys) {
      const children = this.childrenOf(node);
      const index = Math.floor(key / KEYS_PER_FUNCTION);
      node = children.find((child) => child.key === key) ?? children.find((child) => child.function === index) ?? node;
    }
    return node;
  }

  /**
   * The same, for a path that must end at its last function. Failing that, it is the widest node of
   * that function, which keeps the reader's place when the tree is turned over.
   * @type {(keys: number[]) => TreeNode}
   */
  find(keys) {
    if (keys.length === 0) return this.root;
    const index = Math.floor(keys[keys.length - 1] / KEYS_PER_FUNCTION);
    const followed = this.follow(keys);
    if (followed.function === index) return followed;
    const [widest] = this.pathsTo((other) => other === index);
    return widest ? this.follow(widest()) : followed;
  }

  /**
   * Finds the nodes of some functions, less those that are beneath another of them.
   * @param {(index: number) => boolean} matches
   * @returns {(() => number[])[]} Widest first. Each gives its node's path.
   */
  pathsTo(matches) {
    const {selection} = this;
    const {callers} = selection.stacks;
    // For each stack, the match that is nearest to the tree's root.
    const found = new Int32Array(callers.length);
    // Hashes the path to that, since stacks that differ only in their lines share a node.
    const hashes = new Float64Array(callers.length);
    /** @type {Map<number, {leaf: number, weight: number}>} */
    const nodes = new Map();
    callers.forEach((caller, stack) => {
      const inherited = caller >= 0 ? found[caller] : -1;
      const isFirst = matches(selection.functionOf(stack)) && (this.isInverted || inherited < 0);
      found[stack] = isFirst ? stack : inherited;
      const below = caller < 0 || (this.isInverted && isFirst) ? 0 : hashes[caller];
      const isOnPath = this.isInverted || inherited < 0;
      hashes[stack] = isOnPath ? (below * 4093 + this.keyOf(stack) + 1) % 2_199_023_255_531 : below;
      if (found[stack] < 0 || selection.self[stack] === 0) return;
      const node = nodes.get(hashes[stack]) ?? {leaf: stack, weight: 0};
      node.weight += selection.self[stack];
      nodes.set(hashes[stack], node);
    });
    return [...nodes.values()].sort((a, b) => b.weight - a.weight).map(({leaf}) => () => {
      const keys = [];
      const end = this.isInverted ? callers[found[leaf]] : -1;
      for (let stack = this.isInverted ? leaf : found[leaf]; stack !== end; stack = callers[stack]) keys.push(this.keyOf(stack));
      return this.isInverted ? keys : keys.reverse();
    });
  }
}
