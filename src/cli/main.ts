#!/usr/bin/env node
import { report } from './failure.js';
import { createProgram } from './program.js';

// A reader that has seen enough, as `head` has, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  process.exit(error.code === 'EPIPE' ? undefined : report(error, false));
});
process.stderr.on('error', () => undefined);

const program = createProgram();
try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error, program.opts().json === true);
}
