import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { collect, deploy } from '../support/deployment.js';

const MARKDOWN = '# Ship\n\n## Build\n- task_id: A\n\n## Release\n- task_id: B\n';
const blobsIn = (archive: unknown) =>
  readdirSync(String(archive), { recursive: true, encoding: 'utf8' })
    .filter((path) => /attachments\/./.test(path))
    .map((path) => join(String(archive), path));

describe('plans', () => {
  test('parts are written alone or together, and a cursor older than the text says so', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    const lease = await session.acquire();
    await lease.plan.delete();
    expect(await session.plan()).toBeUndefined();

    // Not awaited: the cursor must still be for the text before it.
    void lease.plan.write({ markdown: MARKDOWN, state: { status: 'executing' } });
    await lease.plan.write({ cursor: { currentTaskId: 'B' } }, { events: { type: 'note' }, values: { todos: [] } });
    expect(await session.plan()).toMatchObject({
      state: { status: 'executing' },
      cursorStale: false,
      resume: { text: '## Release\n- task_id: B' },
      progress: { done: 1, total: 2 },
    });
    expect(await session.values()).toEqual({ todos: [] });
    await lease.plan.write({ markdown: MARKDOWN });
    expect((await session.plan())?.cursorStale).toBe(false);
    await lease.plan.write({ markdown: `${MARKDOWN}\n## More\n`, state: null });
    expect(await session.plan()).toMatchObject({ cursorStale: true, resume: { section: { id: 'release' } } });
    expect(await session.plan()).not.toHaveProperty('state');
    await lease.plan.delete();
    expect(await session.plan()).toBeUndefined();
  });

  test('a refused write leaves every part as it was', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    const lease = await session.acquire();
    await lease.plan.write({ markdown: MARKDOWN, cursor: { currentTaskId: 'A' } });
    const before = await session.plan();
    const cursor = { currentTaskId: 'B' };
    for (const [change, options, code] of [
      [{}, {}, 'INVALID_INPUT'],
      [{ markdown: '# New', cursor: { roundHint: 'x' } }, {}, 'INVALID_INPUT'],
      [{ markdown: 'x'.repeat(2 ** 20), cursor }, {}, 'TOO_LARGE'],
      [{ cursor }, { values: { todos: 'none' } }, 'INVALID_INPUT'],
    ] as const) {
      await expect(lease.plan.write(change, options)).rejects.toMatchObject({ code });
    }
    await session.handoff({ expectedOwnerVersion: 0, to: { actor: 'bob' }, force: true });
    await expect(lease.plan.write({ cursor })).rejects.toMatchObject({ code: 'LEASE_LOST' });
    await expect(lease.attach('late')).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect([await session.plan(), await session.attachments()]).toEqual([before, []]);
  });

  test('a plan follows a rewind and a fork, and attachments outlive both', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    const lease = await session.acquire();
    await lease.plan.write({ markdown: MARKDOWN, cursor: { currentTaskId: 'A' } });
    const { index } = await lease.checkpoint();
    const before = await session.plan();
    await lease.plan.write({ markdown: '# Other' });
    const pasted = await lease.attach('kept');
    await lease.rewind({ to: index });
    const fork = await session.fork();
    await session.delete();
    expect(await fork.plan()).toEqual(before);
    expect(await text(fork.readAttachment(pasted))).toBe('kept');
    expect(await fork.attach('next')).toMatchObject({ placeholder: '[pasted #2]' });
  });
});

describe('attachments', () => {
  test('stream to another host, are stored once by hash, and go with their session', async () => {
    const { baton, join: joinHost, archive } = await deploy();
    const session = await baton.create({ id: 's' });
    const bytes = randomBytes(3_000_000);
    const file = await session.attach(Readable.from([bytes.subarray(0, 7), bytes.subarray(7)]), { path: 'a.bin' });
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    expect(file).toMatchObject({ kind: 'file', number: 1, size: bytes.length, sha256 });
    await session.attach(bytes);
    expect(blobsIn(archive)).toHaveLength(1);
    expect(JSON.stringify(await collect(session.read())).length).toBeLessThan(3_000);
    expect((await session.info()).pendingInput).toBe(false);

    const elsewhere = (await joinHost()).session('s');
    for (const selector of [file, { sha256 }, { kind: 'file', path: 'a.bin' } as const]) {
      expect((await buffer(elsewhere.readAttachment(selector))).equals(bytes)).toBe(true);
    }
    await expect(buffer(elsewhere.readAttachment({ kind: 'image', number: 1 }))).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });
    await expect(buffer(baton.tenant('other').session('s').readAttachment(file))).rejects.toMatchObject({
      code: 'NOT_FOUND',
    });

    async function* deletedMidway() {
      yield 'half';
      await session.delete();
    }
    await expect(session.attach(deletedMidway())).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect(blobsIn(archive)).toEqual([]);
  });

  test('racing uploads get a number each, and a retry gets its first', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    const lease = await session.acquire();
    const added = await Promise.all(
      Array.from({ length: 10 }, (_, n) => (n % 2 ? lease : session).attach(`${n}`, { idempotencyKey: `${n}` })),
    );
    expect(added.map(({ number }) => number).sort((a, b) => a - b)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    for (const [n, attachment] of added.entries()) expect(await text(session.readAttachment(attachment))).toBe(`${n}`);
    expect(await session.attach('0', { idempotencyKey: '0' })).toEqual(added[0]);
    expect(await session.attachments()).toHaveLength(10);
  });

  test('expand in a prompt, redacted', async () => {
    const { baton } = await deploy({ redact: true });
    const session = await baton.create();
    await session.attach('API_KEY=hunter2');
    await session.attach(Buffer.from([255]), { mediaType: 'image/png' });
    await session.attach('old', { path: 'a.ts' });
    await session.attach('new', { path: 'a.ts' });
    expect(await session.expand('[pasted #1][image #1][file:a.ts] [image #2]')).toEqual([
      { type: 'text', text: 'API_KEY=[REDACTED:env]' },
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data: '/w==' } },
      { type: 'text', text: '<file path="a.ts">\nnew\n</file>' },
      { type: 'text', text: ' [image #2]' },
    ]);
  });

  test('a source that fails stores nothing, and damage is reported', async () => {
    const { baton, archive } = await deploy();
    const session = await baton.create();
    async function* broken() {
      yield 'half';
      throw new Error('cut off');
    }
    await expect(session.attach(broken())).rejects.toThrow('cut off');
    await expect(session.attach(7)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    expect([await session.attachments(), blobsIn(archive)]).toEqual([[], []]);

    const attachment = await session.attach('true');
    writeFileSync(blobsIn(archive)[0], 'fake');
    await expect(session.readAttachment(attachment).next()).rejects.toMatchObject({ code: 'ARCHIVE_DAMAGED' });
    rmSync(blobsIn(archive)[0]);
    await expect(session.readAttachment(attachment).next()).rejects.toMatchObject({ code: 'ARCHIVE_DAMAGED' });
  });
});

test('a plan is written only at the seq that is expected', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const { lastSeq: expectedSeq } = await lease.session.info();
  await lease.plan.write({ markdown: '# First' }, { expectedSeq });
  await expect(lease.plan.write({ markdown: '# Second' }, { expectedSeq })).rejects.toMatchObject({
    code: 'SEQ_CONFLICT',
  });
  expect(await lease.session.plan()).toMatchObject({ markdown: '# First' });
});
