// The profile, as html.cc writes it. Times are in nanoseconds.

/**
 * @typedef {object} ProfileData
 * @property {string} program
 * @property {boolean} isDifference Its first thread is then the earlier run, and its second the later.
 * @property {string} whyEmpty
 * @property {string} warnings One to a line.
 * @property {number} interval
 * @property {number} step The page knows times to within this.
 * @property {number} stepCount
 * @property {Metric[]} metrics
 * @property {Stacks} all
 * @property {Stacks} scripts The same stacks with script frames only. Empty if there are none.
 * @property {number[]} scriptStacks What each of `all` is among `scripts`.
 * @property {{functions: number[], tiers: number[], inlined: number[], lines: number[]}} sites
 *     A site is a function in one tier, at one line. Zero stands for no line.
 * @property {ProfiledFunction[]} functions
 * @property {Thread[]} threads
 * @property {string[][]} labelSets Each label is "key=value".
 * @property {boolean} keepsCode
 * @property {Listing[]} listings The heaviest first.
 *
 * @typedef {{name: string, unit: 'time' | 'bytes' | 'count', isDefault: boolean}} Metric
 * @typedef {{callers: number[], sites: number[]}} Stacks A caller has a lower index, or -1 at a root.
 * @typedef {object} ProfiledFunction
 * @property {string} name
 * @property {string} [short] Of C++ and the like: the scopes and the name alone.
 * @property {string} file
 * @property {number} line
 * @property {boolean} [isNote]
 * @property {boolean} [isScript]
 * @typedef {{stacks: number[], labelSets: number[], steps: number[], weights: number[]}} Rows
 * @typedef {{name: string, id: number, isMain: boolean, process: string, byMetric: Rows[]}} Thread
 *     Its process is empty unless the profile is of several.
 * @typedef {object} Listing
 * @property {number} function
 * @property {number[]} sampledFunctions
 * @property {string} tier
 * @property {string} start
 * @property {number} weight
 * @property {{offset: number, text: string, weight: number, source: string}[]} rows
 */

/** @type {ProfileData} */
export const profile = JSON.parse(document.querySelector('#profile')?.textContent ?? '');

// The first six are in the order of vmp::Tier.
export const TIERS = [
  {name: 'native', color: '#9ec3e6', meaning: 'Compiled ahead of time: the VM itself, and libraries.'},
  {name: 'interpreted', color: '#f4a582', meaning: 'A script function that runs as bytecode.'},
  {name: 'baseline', color: '#f5d96b', meaning: 'A script function from the quick compiler.'},
  {name: 'optimized', color: '#8fd18a', meaning: 'A script function from the optimizing compiler.'},
  {name: 'stub', color: '#c9b6e4', meaning: 'Generated code of no script function, such as a built-in.'},
  {name: 'jit', color: '#7fd6cf', meaning: 'Generated code or a script function whose tier is not known.'},
  {name: 'note', color: '#cfcfcf', meaning: 'Not code. It marks time in the kernel, or frames that are missing.'},
];
const NOTE = TIERS.length - 1;

/** @type {(site: number) => number} An index into TIERS. */
export const tierOf = (site) => (profile.functions[profile.sites.functions[site]].isNote ? NOTE : profile.sites.tiers[site]);

/** @type {(weight: number) => string} */
function asBytes(weight) {
  const power = Math.min(Math.floor(Math.log2(Math.max(weight, 1)) / 10), 4);
  return power === 0 ? `${Math.round(weight)} B` : `${(weight / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

/** @type {(weight: number, metric: Metric) => string} */
export function asAmount(weight, {unit}) {
  if (unit === 'bytes') return asBytes(weight);
  if (unit === 'count') return String(Math.round(weight / profile.interval));
  return weight >= 1e10 ? `${(weight / 1e9).toFixed(2)} s` : `${(weight / 1e6).toFixed(1)} ms`;
}

/** @type {(change: number, metric: Metric) => string} */
export const asChange = (change, metric) => `${change < 0 ? '−' : '+'}${asAmount(Math.abs(change), metric)}`;

/** @type {(part: number, whole: number) => string} */
export const asShare = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

/** @type {(numbers: Iterable<number>) => number} */
export function sum(numbers) {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}

/** @type {(weights: Map<number, number>, key: number, weight: number) => void} */
export const addTo = (weights, key, weight) => void weights.set(key, (weights.get(key) ?? 0) + weight);

/** @type {(weights: Map<number, number>) => [key: number, weight: number][]} */
export const heaviestFirst = (weights) => [...weights].sort((a, b) => b[1] - a[1]);
