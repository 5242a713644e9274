// Fits names into little room.
import {profile} from './data.js';

const segmenter = new Intl.Segmenter();

/**
 * Cuts between characters as a reader sees them, so never within an emoji or before an accent.
 * @type {(text: string, fits: (text: string) => boolean) => string}
 */
function cutToFit(text, fits) {
  const LONGEST = 1000;
  const start = text.slice(0, LONGEST);
  if (start === text && fits(text)) return text;
  const ends = Array.from(segmenter.segment(start), ({index}) => index);
  let [low, high] = [0, ends.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fits(`${text.slice(0, ends[middle])}…`)) low = middle;
    else high = middle;
  }
  return `${text.slice(0, ends[low])}…`;
}

/** @type {(text: string, length: number) => string} */
export const cut = (text, length) => cutToFit(text, (tried) => tried.length <= length);

/**
 * A C++ name loses its outer scopes first, so that the function's own name is the last to go.
 * @type {(index: number, fits: (text: string) => boolean) => string}
 */
export function fitName(index, fits) {
  const {name, short, isScript} = profile.functions[index];
  const parts = isScript ? [name] : (short ?? name).split('::');
  // A lambda or a call operator means nothing without what it is in.
  let own = parts.length - 1;
  while (own > 0 && /^(operator\(\)|\{)/.test(parts[own])) --own;
  for (let first = Math.max(0, own - 8); first < own; ++first) {
    const tried = parts.slice(first).join('::');
    if (tried.length < 1000 && fits(tried)) return tried;
  }
  return cutToFit(parts.slice(own).join('::'), fits);
}

/** @type {(index: number, length: number) => string} */
export const nameOf = (index, length) => fitName(index, (text) => text.length <= length);

/** Where a function is declared. @type {(index: number, isWhole: boolean) => string} */
export function originOf(index, isWhole) {
  const {file, line} = profile.functions[index];
  const shown = cut(isWhole ? file : file.slice(file.lastIndexOf('/') + 1), 200);
  return shown && line ? `${shown}:${line}` : shown;
}
