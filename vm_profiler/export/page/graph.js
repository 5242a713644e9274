// Lays out and draws the flame graph.
import {changeOf} from './costs.js';
import {profile, TIERS, tierOf} from './data.js';
import {nameOfGroup} from './describe.js';
import {element, penOf} from './dom.js';
import {fitName} from './names.js';
import {newNode, TOO_NARROW} from './tree.js';

/** @typedef {import('./tree.js').TreeNode} GraphNode */
/** @typedef {{node: GraphNode, x: number, width: number}} Box */

export const ROW_HEIGHT = 18;
export const MATCH_COLOR = '#ff7ad9';
const NARROWEST_BOX = 0.5;
const GROUP_COLOR = '#cfcfcf';

/** Red for more and blue for less. @type {(share: number) => string} */
export const colorOfChange = (share) => `hsl(${share > 0 ? 5 : 215} 90% ${92 - 30 * Math.sqrt(Math.abs(share))}%)`;

export class Graph {
  viewport = element('#viewport', HTMLElement);
  canvas = element('#graph', HTMLCanvasElement);
  /** @type {Box[][]} */
  rows = [];
  /** By function. @type {boolean[]} */
  highlighted = [];

  /** @param {import('./tree.js').Tree} tree */
  constructor(tree) {
    this.tree = tree;
    this.zoomed = tree.root;
    /** The box that the keyboard is at, or that was last clicked or tapped. */
    this.current = tree.root;
  }

  /** @returns {void} */
  layOut() {
    const width = this.viewport.clientWidth;
    this.rows = [];
    for (let /** @type {GraphNode | null} */ node = this.zoomed; node; node = node.parent) this.rows.push([{node, x: 0, width}]);
    this.rows.reverse();
    for (let row = this.rows[this.rows.length - 1]; row.length > 0; this.rows.push(row)) {
      row = row.flatMap((box) => this.boxesUnder(box, width / this.zoomed.total));
    }
    element('#rows', HTMLElement).style.height = `${Math.max(this.rows.length * ROW_HEIGHT, this.viewport.clientHeight)}px`;
  }

  /** `scale` is in pixels for each unit of weight. @type {(parent: Box, scale: number) => Box[]} */
  boxesUnder(parent, scale) {
    /** @type {Box[]} */
    const boxes = [];
    let x = parent.x;
    const rest = newNode(parent.node, -1, TOO_NARROW);
    for (const node of this.tree.childrenOf(parent.node)) {
      const width = node.total * scale;
      if (width < NARROWEST_BOX) {
        rest.total += node.total;
        rest.before += node.before;
      } else {
        boxes.push({node, x, width});
        x += width;
      }
    }
    if (rest.total * scale >= NARROWEST_BOX) boxes.push({node: rest, x, width: rest.total * scale});
    return boxes;
  }

  /** @type {(node: GraphNode) => Box | undefined} */
  boxOf(node) {
    return this.rows[this.tree.pathOf(node).length]?.find((box) => box.node === node);
  }

  /** Takes a point in the window. @type {(x: number, y: number) => GraphNode | undefined} */
  nodeAt(x, y) {
    const {left, top} = this.canvas.getBoundingClientRect();
    const row = this.rows[Math.floor((y - top + this.viewport.scrollTop) / ROW_HEIGHT)];
    return row?.find((box) => box.x <= x - left && x - left < box.x + box.width)?.node;
  }

  /** @type {(node: GraphNode) => void} */
  scrollTo(node) {
    const top = this.tree.pathOf(node).length * ROW_HEIGHT;
    const {scrollTop, clientHeight} = this.viewport;
    if (top < scrollTop || top + ROW_HEIGHT > scrollTop + clientHeight) this.viewport.scrollTop = top - clientHeight / 3;
  }

  /** @returns {void} */
  draw() {
    const {clientWidth, clientHeight, scrollTop} = this.viewport;
    const pen = penOf(this.canvas, clientWidth, clientHeight);
    this.canvas.style.width = `${clientWidth}px`;
    pen.font = '12px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    this.rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).forEach((row, i) => {
      for (const box of row) this.drawBox(pen, box, (first + i) * ROW_HEIGHT - scrollTop);
    });
  }

  /** A merged box is divided among its tiers. @type {(node: GraphNode) => [color: string, weight: number][]} */
  colorsOf(node) {
    if (this.highlighted[node.function]) return [[MATCH_COLOR, node.total]];
    if (profile.isDifference) return [[colorOfChange(changeOf(node, node.total) / node.total), node.total]];
    if (node.function < 0) return [[GROUP_COLOR, node.total]];
    const parts = [...this.tree.split(node, (site) => 2 * tierOf(site) + profile.sites.inlined[site])];
    // The extra digits make an inlined part translucent, over white.
    return parts.sort((a, b) => a[0] - b[0]).map(([part, weight]) => [TIERS[part >> 1].color + (part & 1 ? '88' : ''), weight]);
  }

  /** @type {(pen: CanvasRenderingContext2D, box: Box, y: number) => void} */
  drawBox(pen, {node, x, width: room}, y) {
    const width = room > 2 ? room - 1 : room;
    const height = ROW_HEIGHT - 1;
    // It is only a line, since it cannot be clicked as a function can.
    if (node.function === TOO_NARROW) {
      pen.fillStyle = '#8886';
      pen.fillRect(x, y + height / 2 - 1, width, 2);
      return;
    }
    pen.fillStyle = '#fff';
    pen.fillRect(x, y, width, height);
    let left = x;
    for (const [color, weight] of this.colorsOf(node)) {
      pen.fillStyle = color;
      pen.fillRect(left, y, (width * weight) / node.total, height);
      left += (width * weight) / node.total;
    }
    if (node === this.current && node.parent) {
      pen.lineWidth = 2;
      pen.strokeStyle = '#1d4ed8';
      pen.strokeRect(x + 1, y + 1, Math.max(width - 2, 1), height - 2);
    }
    if (width < 28) return;
    pen.fillStyle = '#111';
    const fits = (/** @type {string} */ text) => pen.measureText(text).width <= width - 6;
    pen.fillText(node.function < 0 ? nameOfGroup(node) : fitName(node.function, fits), x + 3, y + ROW_HEIGHT / 2);
  }
}
