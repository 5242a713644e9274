// `vmp record` makes each of Node's threads require this file first. It must not throw, since that
// would stop the program.
'use strict';

const [major, minor] = process.versions.v8.split('.');
try {
  require(`./v8-${major}.${minor}.node`);
} catch (error) {
  const reason = error instanceof Error ? error.message.split('\n')[0] : error;
  process.stderr.write(`vmp: recording only native frames on this thread: ${reason}\n`);
}
