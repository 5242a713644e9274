// The stacks and weights that the reader's choices leave.
import {profile, sum} from './data.js';
import {state} from './state.js';

/** @typedef {import('./data.js').Stacks} Stacks */

/**
 * Cuts each stack down to the outermost call of a function and what is above it.
 * @param {Stacks} stacks
 * @param {number} focus
 * @returns {{stacks: Stacks, isWithin: Uint8Array}} The stacks keep their indexes.
 */
function rootAt({callers, sites}, focus) {
  const isWithin = new Uint8Array(callers.length);
  const cutCallers = callers.map((caller, stack) => {
    isWithin[stack] = isWithin[caller] || Number(profile.sites.functions[sites[stack]] === focus);
    return isWithin[caller] ? caller : -1;
  });
  return {stacks: {callers: cutCallers, sites}, isWithin};
}

export class StackSelection {
  firstCallees = new Int32Array();
  nextSiblings = new Int32Array();

  /** Two selections with the same key are the same. @returns {string} */
  static key() {
    return JSON.stringify([state.metric, state.thread, state.label, state.scripts, state.from, state.to, state.focus]);
  }

  constructor() {
    this.key = StackSelection.key();
    this.metric = profile.metrics[state.metric];
    const whole = state.scripts ? profile.scripts : profile.all;
    const focused = state.focus >= 0 ? rootAt(whole, state.focus) : null;
    this.stacks = focused?.stacks ?? whole;
    /** By stack. In a difference, it is of both runs together. */
    this.self = new Float64Array(whole.callers.length);
    /** The part of that which is from the earlier run. */
    this.before = new Float64Array(whole.callers.length);
    /** By step of time, whatever the stretch. */
    this.overTime = new Float64Array(profile.stepCount);

    const hasLabel = profile.labelSets.map((labels) => !state.label || labels.includes(state.label));
    profile.threads.forEach((thread, index) => {
      if (state.thread && state.thread !== String(index) && state.thread !== thread.process) return;
      const {stacks, labelSets, steps, weights} = thread.byMetric[state.metric];
      const isBefore = profile.isDifference && index === 0;
      for (let row = 0; row < stacks.length; ++row) {
        const stack = state.scripts ? profile.scriptStacks[stacks[row]] : stacks[row];
        if (!hasLabel[labelSets[row]] || (focused && !focused.isWithin[stack])) continue;
        this.overTime[steps[row]] += weights[row];
        if (steps[row] < state.from || steps[row] >= state.to) continue;
        this.self[stack] += weights[row];
        if (isBefore) this.before[stack] += weights[row];
      }
    });
    this.total = sum(this.self);
    this.totalBefore = sum(this.before);
    /** By stack, with all that it calls. */
    this.totals = this.withCallees(this.self);
    this.totalsBefore = this.withCallees(this.before);
    this.linkCallees();
  }

  /** @type {(self: Float64Array) => Float64Array} */
  withCallees(self) {
    const totals = self.slice();
    const {callers} = this.stacks;
    for (let stack = totals.length - 1; stack >= 0; --stack) {
      if (callers[stack] >= 0) totals[callers[stack]] += totals[stack];
    }
    return totals;
  }

  /** Lists the callees that have weight. Each list ends with -1. @returns {void} */
  linkCallees() {
    const {callers} = this.stacks;
    this.firstCallees = new Int32Array(callers.length + 1).fill(-1);
    this.nextSiblings = new Int32Array(callers.length);
    for (let stack = 0; stack < callers.length; ++stack) {
      if (this.totals[stack] === 0) continue;
      this.nextSiblings[stack] = this.firstCallees[callers[stack] + 1];
      this.firstCallees[callers[stack] + 1] = stack;
    }
  }

  /** Takes -1 for the roots. @type {(stack: number) => number} */
  firstCallee(stack) {
    return this.firstCallees[stack + 1];
  }

  /** @type {(stack: number) => number} */
  functionOf(stack) {
    return profile.sites.functions[this.stacks.sites[stack]];
  }

  /**
   * @param {(stack: number) => boolean} matches
   * @returns {number} The weight of the stacks that have a match anywhere.
   */
  weightBeneath(matches) {
    const hasMatch = new Uint8Array(this.self.length);
    let weight = 0;
    this.stacks.callers.forEach((caller, stack) => {
      if (!hasMatch[caller] && !matches(stack)) return;
      hasMatch[stack] = 1;
      weight += this.self[stack];
    });
    return weight;
  }
}
