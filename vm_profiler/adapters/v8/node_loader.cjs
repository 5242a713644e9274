// `vmp record` has each of Node's threads require this first. Nothing here may stop the program.
'use strict';

const [major, minor] = process.versions.v8.split('.');
try {
  require(`./v8-${major}.${minor}.node`);
} catch (error) {
  const reason = error instanceof Error ? error.message.split('\n')[0] : error;
  process.stderr.write(`vmp: recording only native frames on this thread: ${reason}\n`);
}
