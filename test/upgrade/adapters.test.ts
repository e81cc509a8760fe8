import { expect, test } from 'vitest';
import { forkFixture } from '../support/processes.js';
import { startStandalone } from '../support/servers.js';
import { needRelease, RELEASE, ROOT } from './release.js';
import { formatOf, placeOf } from './support.js';

test('what each adapter began in format 1 is finished after the upgrade, and no finished work runs again', async (context) => {
  await needRelease(context);
  const { options, archive } = placeOf((await startStandalone()).url);
  const run = (build: string, phase: string) =>
    forkFixture(new URL('programs/adapters.mjs', import.meta.url), {
      args: [build, phase, JSON.stringify(options)],
    }).next('done');

  await run(RELEASE, 'begin');
  expect(formatOf(archive)).toBe(1);
  expect((await run(ROOT, 'finish')).results).toEqual({
    stream: 'e, twö.',
    graph: ['Write.', 'Drafted in begin.', 'Sent.'],
    approved: ['user', 'function_call', 'Refunded in finish.', 'assistant'],
    retried: ['user', 'function_call', 'Refunded in begin.', 'assistant'],
    transcript: ['Said in begin.', 'Said in finish.'],
  });
});
