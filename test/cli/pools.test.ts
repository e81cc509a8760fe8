import { expect, test } from 'vitest';
import { listTokens } from '../../src/gateway/index.js';
import { flood } from '../features/pools/support.js';
import { collect } from '../support/deployment.js';
import { terminal } from './support.js';

test('pool configures, lists and moves, and says what no host takes', async () => {
  const { baton, run } = await terminal();
  await Promise.all([flood(baton, 's', 3), flood(baton.tenant('other'), 's', 1)]);
  expect((await run('pool', 'configure', 'work', '--max-running', '2', '--weight', '0.5')).stdout).toBe(
    'Pool work: at most 2 running, weight 0.5.\n',
  );
  expect((await run('pool')).stdout).toMatch(/\nwork +3 +[\d.]+s +0 +0 +2 +no host takes 3, 1 held back by a limit\n$/);
  expect((await run('pool', 'configure', 'work', '--no-max-running', '--json')).json).toEqual({ weight: 0.5 });
  expect((await run('pool', 'move', 'work', 'v2', '--all-tenants')).stdout).toBe('Moved 4 sessions from work to v2.\n');
  expect((await run('pool', '--all-tenants', '--json')).json).toMatchObject([
    { pool: 'v2', waiting: 4, unserved: 4 },
    { pool: 'work', waiting: 0, settings: [{ tenant: 'default', weight: 0.5 }] },
  ]);
});

test('send takes a priority, and a token may be for several tenants', async () => {
  const { baton, run } = await terminal();
  await run('send', 's', 'hi', '--create', '--priority', 'high');
  expect((await collect(baton.session('s').read())).at(-1)).toMatchObject({ from: { priority: 'high' } });
  await run('token', 'create', '--scope', 'write', '--tenants', 'a,b');
  expect(await listTokens(baton)).toMatchObject([{ tenant: 'default', tenants: ['a', 'b'] }]);
});
