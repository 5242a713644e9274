// Reading and zooming the graph by mouse, touch and keyboard.
import {describe} from './describe.js';
import {element} from './dom.js';
import {change} from './state.js';
import {TOO_NARROW} from './tree.js';

/** @typedef {import('./tree.js').TreeNode} InputNode */

export class GraphInput {
  tooltip = element('#tooltip', HTMLElement);
  /** Where the mouse is, while it is over the graph. @type {{x: number, y: number} | null} */
  pointer = null;
  wasTouched = false;

  /** @param {import('./graph.js').Graph} graph */
  constructor(graph) {
    this.graph = graph;
    const {canvas, viewport} = graph;
    canvas.addEventListener('pointerdown', ({pointerType}) => (this.wasTouched = pointerType !== 'mouse'));
    canvas.addEventListener('click', (event) => this.onClick(event));
    canvas.addEventListener('keydown', (event) => this.onKey(event));
    canvas.addEventListener('pointermove', ({pointerType, clientX, clientY}) => {
      this.pointer = pointerType === 'mouse' ? {x: clientX, y: clientY} : null;
      this.updateTooltip();
    });
    canvas.addEventListener('pointerleave', () => this.dropTooltip());
    addEventListener('scroll', () => this.dropTooltip());
    viewport.addEventListener('scroll', () => this.refresh());
    element('#zoom', HTMLElement).addEventListener('click', () => this.zoomTo(graph.current));
  }

  /** Call this whenever what is under the pointer may have changed. @returns {void} */
  refresh() {
    const {graph} = this;
    graph.draw();
    this.updateTooltip();
    const text = describe(graph.tree, graph.current);
    const reading = element('#box', HTMLElement);
    if (reading.textContent !== text) reading.textContent = text; // Or it would be spoken again.
    element('#zoom', HTMLButtonElement).disabled = graph.current === graph.zoomed;
  }

  /** @type {(node: InputNode) => void} */
  zoomTo(node) {
    const chosen = node.function >= 0 ? {chosen: node.function} : {};
    change({zoom: this.graph.tree.pathOf(node).join('.'), ...chosen});
  }

  /**
   * Makes a box the current one and brings it into view. For one that is too narrow to see, it zooms
   * to a caller.
   * @type {(node: InputNode) => void}
   */
  goTo(node) {
    const {graph} = this;
    const NARROWEST_TO_SEE = 20;
    if ((graph.boxOf(node)?.width ?? 0) < NARROWEST_TO_SEE) {
      let frame = node;
      while (frame.parent && (node.total / frame.parent.total) * graph.viewport.clientWidth > 3 * NARROWEST_TO_SEE) frame = frame.parent;
      change({zoom: graph.tree.pathOf(frame).join('.')}, 'slight');
    }
    graph.current = node;
    graph.scrollTo(node);
    this.refresh();
  }

  /** A finger cannot hover, so its first tap reads a box, and its second zooms. @type {(event: MouseEvent) => void} */
  onClick({clientX, clientY}) {
    const node = this.graph.nodeAt(clientX, clientY);
    if (!node || node.function === TOO_NARROW) return;
    const wasCurrent = node === this.graph.current;
    this.graph.current = node;
    if (this.wasTouched && !wasCurrent) this.refresh();
    else this.zoomTo(node);
  }

  /** @type {(event: KeyboardEvent) => void} */
  onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const {tree, current} = this.graph;
    const siblings = current.parent ? tree.childrenOf(current.parent) : [];
    /** @type {Record<string, InputNode | null | undefined>} */
    const moves = {
      ArrowUp: current.parent,
      ArrowDown: tree.childrenOf(current)[0],
      ArrowLeft: siblings[siblings.indexOf(current) - 1],
      ArrowRight: siblings[siblings.indexOf(current) + 1],
      Home: tree.root,
    };
    const isZoom = event.key === 'Enter' || event.key === ' ';
    if (!isZoom && !(event.key in moves)) return;
    event.preventDefault();
    const target = moves[event.key];
    if (isZoom) this.zoomTo(current);
    else if (target) this.goTo(target);
  }

  /** @returns {void} */
  dropTooltip() {
    this.pointer = null;
    this.updateTooltip();
  }

  /** @returns {void} */
  updateTooltip() {
    const {graph, tooltip, pointer} = this;
    const node = pointer && graph.nodeAt(pointer.x, pointer.y);
    tooltip.hidden = !node;
    graph.canvas.style.cursor = node && node.function !== TOO_NARROW ? 'pointer' : '';
    if (!pointer || !node) return;
    tooltip.textContent = describe(graph.tree, node);
    tooltip.style.left = '0'; // Its size depends on the room to its right.
    const {width, height} = tooltip.getBoundingClientRect();
    const {clientWidth, clientHeight} = document.documentElement;
    const top = pointer.y + 16 + height < clientHeight ? pointer.y + 16 : pointer.y - 8 - height;
    tooltip.style.left = `${Math.max(0, Math.min(pointer.x + 12, clientWidth - width - 1))}px`;
    tooltip.style.top = `${Math.max(0, top)}px`;
  }
}
