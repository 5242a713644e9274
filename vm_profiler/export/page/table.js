// The table of functions. During a search, it lists what matched.
import {changeOf} from './costs.js';
import {asAmount, asChange, asShare, heaviestFirst, profile, TIERS} from './data.js';
import {describeLines, describeTiers} from './describe.js';
import {element, make} from './dom.js';
import {cut, nameOf, originOf} from './names.js';
import {change, state} from './state.js';

/** @typedef {import('./costs.js').Cost} RowCost */
/** @typedef {import('./selection.js').StackSelection} RowSelection */
/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} style
 * @property {(cost: RowCost, selection: RowSelection) => (Node | string)[]} cell
 * @property {(a: RowCost, b: RowCost) => number} [order]
 */

const ROWS_AT_A_TIME = 100;

/** @type {(name: string, weigh: (cost: RowCost) => number, whole: (selection: RowSelection) => number) => Column} */
const weightColumn = (name, weigh, whole) => ({
  name,
  style: 'number',
  cell: (cost, selection) => [
    `${asAmount(weigh(cost), selection.metric)} `,
    make('span', {className: 'faint'}, asShare(weigh(cost), whole(selection))),
  ],
  order: (a, b) => weigh(b) - weigh(a) || b.total - a.total,
});

/** @type {(cost: RowCost) => HTMLElement} */
function tierBar({tiers}) {
  const bar = make('div', {className: 'split', title: describeTiers(tiers), role: 'img', ariaLabel: describeTiers(tiers)});
  for (const [tier, weight] of [...tiers].sort()) {
    bar.appendChild(make('span', {})).style.cssText = `flex: ${weight}; background: ${TIERS[tier].color}`;
  }
  return bar;
}

/** @type {Column} */
const FUNCTION_COLUMN = {
  name: 'function',
  style: '',
  cell: ({function: index}) => [
    make('button', {title: cut(profile.functions[index].name, 500)}, nameOf(index, 40)),
    make('span', {className: 'faint'}, ` ${originOf(index, false)}`),
  ],
  order: (a, b) => nameOf(a.function, 40).localeCompare(nameOf(b.function, 40)),
};

/** @type {Column[]} */
const COLUMNS = profile.isDifference
  ? [
      weightColumn('before', ({before}) => before, ({totalBefore}) => totalBefore),
      weightColumn('after', ({self, before}) => self - before, ({total, totalBefore}) => total - totalBefore),
      {
        name: 'change',
        style: 'number',
        cell: (cost, {metric}) => [asChange(changeOf(cost, cost.self), metric)],
        order: (a, b) => Math.abs(changeOf(b, b.self)) - Math.abs(changeOf(a, a.self)),
      },
      FUNCTION_COLUMN,
    ]
  : [
      weightColumn('self', ({self}) => self, ({total}) => total),
      weightColumn('total', ({total}) => total, ({total}) => total),
      FUNCTION_COLUMN,
      {name: 'tiers', style: 'tiers', cell: (cost) => (cost.self > 0 ? [tierBar(cost)] : [])},
      {
        name: 'hot lines',
        style: 'lines',
        cell: ({lines}) => {
          const hottest = heaviestFirst(lines).map(([line]) => line).filter(Boolean);
          return [make('span', {title: describeLines(lines, 5)}, hottest.slice(0, 3).join(', '))];
        },
      },
    ];

export class FunctionTable {
  body = element('#functions tbody', HTMLTableSectionElement);
  more = element('#more', HTMLButtonElement);
  /** @type {RowCost[]} */
  costs = [];
  /** @type {RowSelection | null} */
  selection = null;

  /** @param {(index: number) => void} onChosen */
  constructor(onChosen) {
    this.onChosen = onChosen;
    this.headings = COLUMNS.map(({name, style, order}) => {
      const title = name[0].toUpperCase() + name.slice(1);
      const onclick = () => change({sort: name, reversed: state.sort === name && !state.reversed}, 'slight');
      return make('th', {className: style, scope: 'col'}, order ? make('button', {onclick}, title) : title);
    });
    element('#functions thead tr', HTMLElement).append(...this.headings);
    this.more.addEventListener('click', () => this.addRows());
  }

  /** @type {(selection: RowSelection, costs: RowCost[]) => void} */
  show(selection, costs) {
    const column = COLUMNS.find(({name, order}) => order && name === state.sort) ?? COLUMNS[0];
    this.selection = selection;
    this.costs = costs.sort(column.order);
    if (state.reversed) costs.reverse();
    const isAscending = (column === FUNCTION_COLUMN) !== state.reversed;
    this.headings.forEach((heading, i) => {
      heading.ariaSort = COLUMNS[i] !== column ? null : isAscending ? 'ascending' : 'descending';
    });
    this.body.replaceChildren();
    this.addRows();
  }

  /** @returns {void} */
  addRows() {
    const {selection, body} = this;
    if (!selection) return;
    for (const cost of this.costs.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME)) {
      const cells = COLUMNS.map(({style, cell}) => make('td', {className: style}, ...cell(cost, selection)));
      body.append(make('tr', {onclick: () => this.onChosen(cost.function)}, ...cells));
    }
    this.more.hidden = body.rows.length === this.costs.length;
    this.more.textContent = `Show more of the other ${this.costs.length - body.rows.length}`;
    this.markChosen();
  }

  /** @returns {void} */
  markChosen() {
    [...this.body.rows].forEach((row, i) => (row.ariaSelected = String(this.costs[i].function === state.chosen)));
  }
}
