// The pane for one function: its tiers, its lines and its machine code.
import {asAmount, asShare, profile} from './data.js';
import {describeLines, describeTiers} from './describe.js';
import {element, make} from './dom.js';
import {cut, nameOf, originOf} from './names.js';
import {change, state} from './state.js';

/** @type {(listing: import('./data.js').Listing) => HTMLElement[]} */
function showListing({function: owner, tier, start, weight: whole, rows}) {
  const lines = rows.map(({offset, text, weight, source}) =>
    make(
      'tr',
      {className: weight > 0 ? 'sampled' : ''},
      make('td', {className: 'number'}, weight > 0 ? asShare(weight, whole) : ''),
      make('td', {className: 'number faint'}, text ? `0x${offset.toString(16)}` : '…'),
      make('td', {}, text),
      make('td', {className: 'faint'}, source),
    ),
  );
  const title = `${nameOf(owner, 60)}, ${tier} at ${start}: ${asAmount(whole, profile.metrics[0])} in the whole profile`;
  const table = make('table', {className: 'listing'});
  for (const line of lines) table.append(line);
  return [make('h3', {}, title), table];
}

/** @type {(index: number) => HTMLElement[]} */
function showCode(index) {
  const listings = profile.listings.filter(({sampledFunctions}) => sampledFunctions.includes(index));
  if (listings.length > 0) return listings.flatMap(showListing);
  if (profile.isDifference || profile.functions[index].isNote) return [];
  const why = profile.keepsCode ? 'None of its machine code is among the hottest that was kept.' : 'Record with --keep-code to see its hot instructions.';
  return [make('p', {className: 'faint'}, why)];
}

/** @type {(selection: import('./selection.js').StackSelection, cost: import('./costs.js').Cost | undefined) => void} */
export function showDetails({metric, total}, cost) {
  const pane = element('#details', HTMLElement);
  pane.hidden = !cost;
  if (!cost) return;
  const index = cost.function;
  const amount = (/** @type {number} */ weight) => `${asAmount(weight, metric)} (${asShare(weight, total)})`;
  const texts = [
    originOf(index, true),
    profile.isDifference ? '' : `Self ${amount(cost.self)}, total ${amount(cost.total)}`,
    cost.self > 0 && !profile.functions[index].isNote ? `Self by tier: ${describeTiers(cost.tiers)}` : '',
    describeLines(cost.lines, 10) && `Self by line: ${describeLines(cost.lines, 10)}`,
  ];
  pane.replaceChildren(
    make('h2', {}, cut(profile.functions[index].name, 1000)),
    ...texts.filter(Boolean).map((text) => make('p', {}, text)),
    make('button', {id: 'focus', disabled: state.focus === index, onclick: () => change({focus: index, zoom: '', inverted: false})}, 'Focus on it'),
    make('button', {id: 'close', onclick: () => change({chosen: -1})}, 'Close'),
    ...showCode(index),
  );
}
