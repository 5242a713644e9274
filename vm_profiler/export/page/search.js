import {profile} from './data.js';

/**
 * @param {string} text
 * @param {string} mode "part", "exact" or "pattern".
 * @returns {boolean[]} By function.
 * @throws {SyntaxError} If the pattern is not one.
 */
export function matchFunctions(text, mode) {
  if (mode === 'pattern') {
    const pattern = new RegExp(text);
    return profile.functions.map(({name, short}) => pattern.test(short ?? name) || pattern.test(name));
  }
  if (mode === 'exact') {
    // As on the command line, a C++ name may leave out its scopes, unless that is a whole name too.
    const whole = profile.functions.map(({name}) => name === text);
    return whole.includes(true) ? whole : profile.functions.map(({name, short}) => `::${short ?? name}`.endsWith(`::${text}`));
  }
  const lowerCase = text.toLowerCase();
  return profile.functions.map(({name, file}) => `${name}\n${file}`.toLowerCase().includes(lowerCase));
}
