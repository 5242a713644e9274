// The menus, the check boxes, the legend and the warnings.
import {asAmount, asShare, profile, sum, TIERS} from './data.js';
import {element, make} from './dom.js';
import {colorOfChange, MATCH_COLOR} from './graph.js';
import {cut, nameOf} from './names.js';
import {change, state} from './state.js';

const menus = {
  metric: element('#metric', HTMLSelectElement),
  thread: element('#thread', HTMLSelectElement),
  label: element('#label', HTMLSelectElement),
  mode: element('#mode', HTMLSelectElement),
};
const checkBoxes = {
  scripts: element('#scripts', HTMLInputElement),
  merged: element('#merged', HTMLInputElement),
  inverted: element('#inverted', HTMLInputElement),
};
export const searchField = element('#search', HTMLInputElement);
let metricOfThreads = -1;

/** Lists the threads with their weights, the heaviest first. @returns {void} */
function listThreads() {
  metricOfThreads = state.metric;
  const weights = profile.threads.map(({byMetric}) => sum(byMetric[state.metric].weights));
  const weighed = (/** @type {string} */ name, /** @type {number} */ weight) =>
    `${cut(name, 60)}: ${asAmount(weight, profile.metrics[state.metric])}, ${asShare(weight, sum(weights))}`;
  menus.thread.replaceChildren(new Option('All threads', ''));
  /** @type {Map<string, HTMLElement>} Where the options for each process's threads go. */
  const groups = new Map([['', menus.thread]]);
  for (const index of [...weights.keys()].sort((a, b) => weights[b] - weights[a])) {
    const {name, id, isMain, process, byMetric} = profile.threads[index];
    if (byMetric.every(({stacks}) => stacks.length === 0)) continue;
    if (!groups.has(process)) {
      const weight = sum(weights.filter((_, other) => profile.threads[other].process === process));
      const group = make('optgroup', {label: cut(process, 60)}, new Option(weighed(`All of ${process}`, weight), process));
      groups.set(process, menus.thread.appendChild(group));
    }
    groups.get(process)?.append(new Option(weighed(`${cut(name, 40)} (${isMain ? 'main thread, ' : ''}${id})`, weights[index]), String(index)));
  }
  menus.thread.hidden = profile.isDifference || menus.thread.length <= 2;
}

/** @returns {void} */
function fillLegend() {
  const used = new Set([...profile.sites.tiers, TIERS.length - 1]);
  const colors = profile.isDifference
    ? [
        {name: 'more', color: colorOfChange(1), meaning: 'It costs more after than before. The deeper the colour, the larger the share that changed.'},
        {name: 'less', color: colorOfChange(-1), meaning: 'It costs less. A box is as wide as both runs together, so what has gone still shows.'},
      ]
    : [...TIERS.filter((_, tier) => used.has(tier)), {name: 'paler', color: '#c3e6c1', meaning: 'Inlined into its caller.'}];
  colors.push({name: 'found', color: MATCH_COLOR, meaning: 'It matches the search, or is the function that was picked.'});
  const swatch = (/** @type {string} */ name, /** @type {string} */ color) => {
    const made = make('span', {className: 'swatch'}, name);
    made.style.background = color;
    return made;
  };
  element('#legend summary', HTMLElement).append(...colors.flatMap(({name, color}) => [' ', swatch(name, color)]));
  const entries = [
    ...colors.map(({name, color, meaning}) => [swatch(name, color), meaning]),
    ['Width', 'The cost of a function with all that it calls, which is drawn beneath it. Inverted, its callers are beneath.'],
    ['Grey line', 'Functions that are each too narrow to draw.'],
    ['Mouse', 'Hover to read a box, and click to zoom. On a touch screen, tap to read and tap again to zoom.'],
    ['Keys', 'In the graph, the arrows move and Enter zooms. Escape resets the zoom, / searches, and Enter there finds the next.'],
  ];
  element('#legend dl', HTMLElement).append(...entries.flatMap(([term, meaning]) => [make('dt', {}, term), make('dd', {}, meaning)]));
}

/** @returns {void} */
export function setUpControls() {
  document.title = `${cut(profile.program, 100)}: ${profile.isDifference ? 'difference' : 'profile'}`;
  element('#program', HTMLElement).textContent = cut(profile.program, 200);
  const warningCount = profile.warnings.split('\n').length - 1;
  element('#warnings', HTMLElement).hidden = warningCount === 0;
  element('#warnings summary', HTMLElement).textContent = `⚠ ${warningCount} warning${warningCount > 1 ? 's' : ''}`;
  element('#warnings div', HTMLElement).textContent = profile.warnings;
  fillLegend();

  profile.metrics.forEach(({name}, index) => menus.metric.add(new Option(name, String(index))));
  menus.metric.hidden = profile.metrics.length === 1;
  menus.label.add(new Option('Any label', ''));
  for (const label of [...new Set(profile.labelSets.flat())].sort()) menus.label.add(new Option(cut(label, 80), label));
  menus.label.hidden = menus.label.length === 1;
  for (const box of [checkBoxes.scripts, checkBoxes.merged]) box.parentElement?.toggleAttribute('hidden', profile.scriptStacks.length === 0);

  for (const [key, menu] of Object.entries(menus)) {
    menu.addEventListener('change', () => change({[key]: menu === menus.metric ? Number(menu.value) : menu.value}));
  }
  for (const [key, box] of Object.entries(checkBoxes)) box.addEventListener('change', () => change({[key]: box.checked}));
  searchField.addEventListener('input', () => change({search: searchField.value}, state.search && searchField.value ? 'slight' : 'step'));
  element('#reset', HTMLElement).addEventListener('click', () => change({zoom: ''}));
  element('#unfocus', HTMLElement).addEventListener('click', () => change({focus: -1}));
  document.addEventListener('keydown', (event) => {
    if (event.target === searchField) return;
    if (event.key === 'Escape') change({zoom: ''});
    if (event.key !== '/') return;
    event.preventDefault();
    searchField.focus();
  });
}

/** @returns {void} */
export function showControls() {
  if (metricOfThreads !== state.metric) listThreads();
  const values = new Map(Object.entries(state));
  for (const [key, menu] of Object.entries(menus)) menu.value = String(values.get(key));
  for (const [key, box] of Object.entries(checkBoxes)) box.checked = values.get(key) === true;
  if (searchField.value !== state.search) searchField.value = state.search;
  element('#reset', HTMLButtonElement).disabled = !state.zoom;
  const unfocus = element('#unfocus', HTMLElement);
  unfocus.hidden = state.focus < 0;
  if (state.focus >= 0) unfocus.textContent = `End the focus on ${nameOf(state.focus, 30)}`;
}
