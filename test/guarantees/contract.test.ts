import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { useRig } from './rig.js';

const rig = useRig();

test('the built package keeps its public contract, in silence, and lets the process exit', async () => {
  const { redis, archive, namespace } = await rig();
  const program = fileURLToPath(new URL('contract.mjs', import.meta.url));
  const output = await promisify(execFile)(process.execPath, [program, JSON.stringify({ redis, archive, namespace })], {
    timeout: 50_000,
  });
  expect(output).toEqual({ stdout: 'kept\n', stderr: '' });
});
