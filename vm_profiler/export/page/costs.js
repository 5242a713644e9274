// What each function costs, wherever it is called from.
import {addTo, profile, tierOf} from './data.js';

/**
 * @typedef {object} Cost
 * @property {number} function
 * @property {number} self
 * @property {number} total A recursive function counts once in each stack.
 * @property {number} before In a difference, the part of `self` that is from the earlier run.
 * @property {Map<number, number>} tiers Of the self weight.
 * @property {Map<number, number>} lines Likewise. Zero stands for no line.
 */

/** @typedef {import('./selection.js').StackSelection} Selected */

/**
 * Visits each stack that has weight, and says whether it is its function's outermost call there.
 * @type {(selection: Selected, visit: (stack: number, isOutermost: boolean) => void) => void}
 */
function walkDown(selection, visit) {
  const activeCalls = new Int32Array(profile.functions.length);
  for (let stack = selection.firstCallee(-1); stack >= 0; ) {
    visit(stack, activeCalls[selection.functionOf(stack)]++ === 0);
    let next = selection.firstCallee(stack);
    for (; next < 0 && stack >= 0; stack = selection.stacks.callers[stack]) {
      --activeCalls[selection.functionOf(stack)];
      next = selection.nextSiblings[stack];
    }
    stack = next;
  }
}

/** By function, for those that have any. @type {(selection: Selected) => Map<number, Cost>} */
export function costsOf(selection) {
  /** @type {Map<number, Cost>} */
  const costs = new Map();
  const {callers, sites} = selection.stacks;
  /** @type {(stack: number) => Cost} */
  const costAt = (stack) => {
    const index = selection.functionOf(stack);
    let cost = costs.get(index);
    if (!cost) costs.set(index, (cost = {function: index, self: 0, total: 0, before: 0, tiers: new Map(), lines: new Map()}));
    return cost;
  };
  const kernel = profile.functions.findIndex(({name, isNote}) => isNote && name === '[kernel]');
  walkDown(selection, (stack, isOutermost) => {
    if (isOutermost) costAt(stack).total += selection.totals[stack];
    const self = selection.self[stack];
    if (self === 0) return;
    // As in the summary, time in the kernel goes to the function that entered it.
    const charged = selection.functionOf(stack) === kernel && callers[stack] >= 0 ? callers[stack] : stack;
    const cost = costAt(charged);
    cost.self += self;
    cost.before += selection.before[stack];
    addTo(cost.tiers, tierOf(sites[charged]), self);
    addTo(cost.lines, profile.sites.lines[sites[charged]], self);
  });
  return costs;
}

/** @type {(weight: {before: number}, both: number) => number} */
export const changeOf = ({before}, both) => both - 2 * before;
