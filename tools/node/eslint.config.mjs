import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {files: ['vm_profiler/**'], languageOptions: {globals: globals.browser}},
  // Tests run some of their code in the page.
  {files: ['tests/**'], languageOptions: {globals: {...globals.node, ...globals.browser}}},
];
