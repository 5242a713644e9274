// All that the reader has chosen. It is kept in the address, so a reload, Back or a link restores it.
import {profile, sum} from './data.js';

/** @returns {boolean} */
function isMostlyScript() {
  const {callers, sites} = profile.scripts;
  const hasScript = new Uint8Array(callers.length);
  callers.forEach((caller, stack) => {
    hasScript[stack] = profile.functions[profile.sites.functions[sites[stack]]].isScript ? 1 : hasScript[caller];
  });
  const rows = profile.threads.map((thread) => thread.byMetric[defaultMetric]);
  const inScripts = rows.map(({stacks, weights}) => sum(weights.filter((_, i) => hasScript[profile.scriptStacks[stacks[i]]])));
  // A VM's compilers and collector run on threads that have no script frames.
  return sum(inScripts) > sum(rows.map(({weights}) => sum(weights))) / 3;
}

const defaultMetric = Math.max(0, profile.metrics.findIndex(({isDefault}) => isDefault));

export const DEFAULTS = {
  metric: defaultMetric,
  thread: '', // An index, or a process's name.
  label: '',
  scripts: isMostlyScript(),
  merged: true,
  inverted: false,
  from: 0, // In steps.
  to: profile.stepCount,
  focus: -1, // A function.
  chosen: -1, // The function whose details are shown.
  search: '',
  mode: 'part',
  sort: profile.isDifference ? 'change' : 'self',
  reversed: false,
  zoom: '', // The keys of the boxes from the outermost caller on, with dots between them.
};

/** @typedef {typeof DEFAULTS} State */
/** @type {State} */
export const state = {...DEFAULTS};

/** @type {() => void} */
let onChange = () => {};

/** A link may have been edited, or be for another profile. @returns {void} */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, usual] of Object.entries(DEFAULTS)) {
    const text = given.get(key);
    /** @type {string | number | boolean} */
    let value = text ?? usual;
    if (text !== null && typeof usual === 'boolean') value = text === 'true';
    if (text !== null && typeof usual === 'number') value = /^\d+$/.test(text) ? Number(text) : usual;
    Object.assign(state, {[key]: value});
  }
  if (!profile.metrics[state.metric]) state.metric = DEFAULTS.metric;
  if (!profile.functions[state.focus]) state.focus = -1;
  if (!profile.functions[state.chosen]) state.chosen = -1;
  if (!profile.threads.some(({process}, i) => [process, String(i)].includes(state.thread))) state.thread = '';
  if (!profile.labelSets.some((labels) => labels.includes(state.label))) state.label = '';
  if (!['exact', 'pattern'].includes(state.mode)) state.mode = 'part';
  state.scripts &&= profile.scriptStacks.length > 0;
  onChange();
}

/**
 * @param {Partial<State>} changes
 * @param {'step' | 'slight'} [size] Back passes over a slight change, such as one more letter typed.
 * @returns {void}
 */
export function change(changes, size = 'step') {
  Object.assign(state, changes);
  const usual = new Map(Object.entries(DEFAULTS));
  const unusual = Object.entries(state).filter(([key, value]) => value !== usual.get(key));
  const hash = `#${new URLSearchParams(unusual.map(([key, value]) => [key, String(value)]))}`;
  if (hash !== (location.hash || '#')) history[size === 'step' ? 'pushState' : 'replaceState'](null, '', hash);
  onChange();
}

/** Calls `render` now, and after each change. @type {(render: () => void) => void} */
export function followState(render) {
  onChange = render;
  addEventListener('hashchange', readAddress);
  addEventListener('pageshow', ({persisted}) => persisted && readAddress());
  readAddress();
}
