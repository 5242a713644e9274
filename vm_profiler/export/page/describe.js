// The text for a box, which the tooltip shows and a screen reader speaks.
import {changeOf} from './costs.js';
import {asAmount, asChange, asShare, heaviestFirst, profile, sum, TIERS, tierOf} from './data.js';
import {cut, nameOf, originOf} from './names.js';
import {ROOT} from './tree.js';

/** @type {(node: import('./tree.js').TreeNode) => string} */
export const nameOfGroup = (node) => (node.function === ROOT ? 'all' : 'others, each too narrow to draw');

/** Such as "optimized 80.0%, baseline 20.0%". @type {(tiers: Map<number, number>) => string} */
export function describeTiers(tiers) {
  const total = sum(tiers.values());
  return heaviestFirst(tiers)
    .map(([tier, weight]) => TIERS[tier].name + (tiers.size > 1 ? ` ${asShare(weight, total)}` : ''))
    .join(', ');
}

/** Such as "line 5 80.0%, no line 20.0%". @type {(lines: Map<number, number>, most: number) => string} */
export function describeLines(lines, most) {
  if (lines.size === Number(lines.has(0))) return '';
  const total = sum(lines.values());
  const shown = heaviestFirst(lines).slice(0, most);
  const texts = shown.map(([line, weight]) => `${line ? `line ${line}` : 'no line'} (${asShare(weight, total)})`);
  return texts.join(', ') + (lines.size > most ? `, and ${lines.size - most} more` : '');
}

/** @type {(tree: import('./tree.js').Tree, node: import('./tree.js').TreeNode) => string} */
export function describe(tree, node) {
  const {metric, total} = tree.selection;
  let amount = `${asAmount(node.total, metric)} (${asShare(node.total, total)})`;
  if (profile.isDifference) {
    const [before, after] = [node.before, node.total - node.before].map((weight) => asAmount(weight, metric));
    amount = `${before} before, ${after} after (${asChange(changeOf(node, node.total), metric)})`;
  }
  if (node.function < 0) return `${nameOfGroup(node)}\n${amount}${node.parent ? '\nZoom into their caller to see them.' : ''}`;

  if (!tree.isInverted && !profile.isDifference) {
    amount += `, self ${asAmount(sum(node.stacks.map((stack) => tree.selection.self[stack])), metric)}`;
  }
  const {name, isNote} = profile.functions[node.function];
  const inlined = tree.split(node, (site) => profile.sites.inlined[site]);
  const inlining = inlined.has(1) ? `, ${inlined.has(0) ? 'partly ' : ''}inlined` : '';
  const origin = originOf(node.function, true);
  return [
    name.length > 300 ? nameOf(node.function, 300) : name,
    amount,
    [!isNote && describeTiers(tree.split(node, tierOf)) + inlining, origin && `from ${cut(origin, 200)}`].filter(Boolean).join(', '),
    describeLines(tree.split(node, (site) => profile.sites.lines[site]), 3),
  ]
    .filter(Boolean)
    .join('\n');
}
