// Brings every part of the page into step with the state, and redoes only what a change touches.
import {searchField, setUpControls, showControls} from './controls.js';
import {costsOf} from './costs.js';
import {asAmount, asShare, profile} from './data.js';
import {showDetails} from './details.js';
import {element} from './dom.js';
import {Graph} from './graph.js';
import {GraphInput} from './graph_input.js';
import {matchFunctions} from './search.js';
import {StackSelection} from './selection.js';
import {change, followState, state} from './state.js';
import {FunctionTable} from './table.js';
import {Timeline} from './timeline.js';
import {Tree} from './tree.js';

/** @type {Map<string, unknown[]>} */
const lastInputs = new Map();

/** Whether the inputs of a part differ from last time. @type {(part: string, ...inputs: unknown[]) => boolean} */
function isStale(part, ...inputs) {
  const last = lastInputs.get(part);
  lastInputs.set(part, inputs);
  return !last || inputs.some((input, i) => input !== last[i]);
}

class Page {
  selection = new StackSelection();
  /** @type {Map<number, import('./costs.js').Cost>} */
  costs = new Map();
  /** By function, or null if there is no search. @type {boolean[] | null} */
  matches = null;
  searchSummary = '';
  /** The boxes that Next steps through, or null until it is first used. @type {(() => number[])[] | null} */
  found = null;
  foundIndex = -1;

  graph = new Graph(new Tree(this.selection, true, false));
  input = new GraphInput(this.graph);
  table = new FunctionTable((index) => this.choose(index));
  timeline = new Timeline();

  /** @returns {void} */
  render() {
    showControls();
    if (this.selection.key !== StackSelection.key()) this.selection = new StackSelection();
    const {selection} = this;
    if (isStale('costs', selection)) {
      this.costs = costsOf(selection);
      this.showTotal();
    }
    this.timeline.show(selection.overTime);
    if (isStale('search', selection, state.search, state.mode)) this.search();
    if (isStale('table', selection, this.matches, state.sort, state.reversed)) {
      this.table.show(selection, [...this.costs.values()].filter((cost) => this.matches?.[cost.function] ?? true));
    }
    if (isStale('details', selection, state.chosen)) {
      showDetails(selection, this.costs.get(state.chosen));
      this.table.markChosen();
    }
    this.showGraph();
  }

  /** @returns {void} */
  showTotal() {
    const {total, totalBefore, metric} = this.selection;
    const amount = (/** @type {number} */ weight) => `${asAmount(weight, metric)} ${metric.unit === 'count' ? '' : 'of '}${metric.name}`;
    const text = profile.isDifference ? `${asAmount(totalBefore, metric)} before, and ${amount(total - totalBefore)} after` : amount(total);
    element('#total', HTMLElement).textContent = total > 0 ? text : 'No samples';

    const hasAny = profile.threads.some(({byMetric}) => byMetric[state.metric].weights.length > 0);
    const whyNone = metric.unit === 'bytes' ? `There is no ${metric.name} that was sampled.` : profile.whyEmpty;
    const empty = element('#empty', HTMLElement);
    empty.textContent = hasAny ? 'No sample is in the thread, label, function and stretch of time that are picked.' : whyNone;
    empty.hidden = total > 0;
    element('main', HTMLElement).hidden = total === 0;
  }

  /** @returns {void} */
  search() {
    this.matches = null;
    this.searchSummary = '';
    if (!state.search) return;
    try {
      const matches = (this.matches = matchFunctions(state.search, state.mode));
      const {selection} = this;
      const count = [...this.costs.keys()].filter((index) => matches[index]).length;
      const share = asShare(selection.weightBeneath((stack) => matches[selection.functionOf(stack)]), selection.total);
      const many = count === 1 ? '1 function matches, with' : `${count} functions match, and together have`;
      this.searchSummary = count === 0 ? 'No function matches' : `${many} ${share}`;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.searchSummary = `That is not a regular expression: ${error.message}`;
    }
  }

  /** @returns {void} */
  showGraph() {
    const {graph} = this;
    if (isStale('tree', this.selection, state.merged, state.inverted)) graph.tree = new Tree(this.selection, state.merged, state.inverted);
    if (isStale('zoom', graph.tree, state.zoom)) {
      graph.current = graph.zoomed = graph.tree.find(state.zoom.split('.').filter(Boolean).map(Number));
      graph.layOut();
      graph.scrollTo(graph.zoomed);
    }
    if (isStale('found', graph.tree, this.matches, this.matches ? null : state.chosen)) {
      graph.highlighted = this.matches ?? profile.functions.map((_, index) => index === state.chosen);
      this.found = null;
      element('#matched', HTMLElement).textContent = this.searchSummary;
      element('#steps', HTMLElement).hidden = !graph.highlighted.includes(true);
    }
    this.input.refresh();
  }

  /** Goes to the next highlighted box, from the widest down. @type {(direction: 1 | -1) => void} */
  step(direction) {
    const {tree, highlighted} = this.graph;
    if (!this.found) this.foundIndex = direction > 0 ? -1 : 0;
    const found = (this.found ??= tree.pathsTo((index) => highlighted[index]));
    if (found.length === 0) return;
    this.foundIndex = (this.foundIndex + direction + found.length) % found.length;
    this.input.goTo(tree.follow(found[this.foundIndex]()));
    const place = `Box ${this.foundIndex + 1} of ${found.length}`;
    element('#matched', HTMLElement).textContent = this.searchSummary ? `${this.searchSummary}. ${place}` : place;
  }

  /** Shows a function's details, and its widest box. @type {(index: number) => void} */
  choose(index) {
    change({chosen: index});
    const {tree} = this.graph;
    if (this.matches) {
      this.input.goTo(tree.follow(tree.pathsTo((other) => other === index)[0]()));
    } else {
      this.found = null;
      this.step(1);
    }
  }

  /** @returns {void} */
  resize() {
    this.graph.layOut();
    this.input.refresh();
    this.timeline.draw(state);
  }
}

setUpControls();
const page = new Page();
followState(() => page.render());
element('#next', HTMLElement).addEventListener('click', () => page.step(1));
element('#previous', HTMLElement).addEventListener('click', () => page.step(-1));
searchField.addEventListener('keydown', ({key, shiftKey}) => key === 'Enter' && page.step(shiftKey ? -1 : 1));
new ResizeObserver(() => page.resize()).observe(page.graph.viewport);
