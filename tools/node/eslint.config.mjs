import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {files: ['vm_profiler/**'], languageOptions: {globals: globals.browser}},
  {files: ['vm_profiler/adapters/**'], languageOptions: {globals: globals.node}},
  {files: ['tests/real_vms/**'], languageOptions: {sourceType: 'commonjs'}},
  // Tests run some of their code in the page.
  {files: ['tests/**'], languageOptions: {globals: {...globals.node, ...globals.browser}}},
];
