import { expect, test } from 'vitest';
import { input, note } from '../../core/shorthand.js';
import { deploy } from '../../support/deployment.js';

const key = { idempotencyKey: 'k' };

test('a repeated ack or report gets its answer after the lease has ended, and stores nothing', async () => {
  const { baton } = await deploy();
  const child = await (await (await baton.create()).acquire()).spawn({ name: 'child' });
  const lease = await child.acquire();
  const { lastSeq } = await child.send(input('go'));
  await lease.append(note(1), key);
  await lease.ack(lastSeq, key);
  expect((await child.info()).pendingInput).toBe(false);
  await lease.report({ narrative: 'done' }, key);
  await lease.release();

  const before = await child.info();
  await lease.ack(lastSeq, key);
  await lease.report({ narrative: 'done' }, key);
  expect((await child.info()).lastSeq).toBe(before.lastSeq);
});

test('a late repeat of archive or configure does not undo what came after it', async () => {
  const { baton } = await deploy();
  const child = await (await (await baton.create()).acquire()).spawn({ name: 'child' });
  const lease = await child.acquire();
  await lease.report();
  await lease.release();
  await child.archive(key);
  await child.restore(key);
  await child.archive(key);
  expect((await child.info()).status).toBe('idle');

  const project = baton.project();
  await project.configure({ maxDelegationWidth: 3 }, key);
  await project.configure({ maxDelegationWidth: 5 });
  expect(await project.configure({ maxDelegationWidth: 3 }, key)).toMatchObject({ maxDelegationWidth: 5 });
});

test('a report under a token acknowledges the input that the child had, and an earlier token still works', async () => {
  const { baton } = await deploy();
  const child = await (await (await baton.create()).acquire()).spawn({ name: 'child', input: input('go') });
  const { token } = await child.acquire({ onBehalfOf: 'py' });
  await child.lease(token.slice(0, token.lastIndexOf('.'))).append(note(1));
  await child.lease(token).report();
  expect((await child.info()).pendingInput).toBe(false);
});
