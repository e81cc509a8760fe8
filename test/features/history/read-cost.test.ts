// What a read takes from Redis and the archive, at one and at ten times the history.
import { describe, expect, it, vi } from 'vitest';
import { Baton } from '../../../src/api/baton.js';
import { deploy } from '../../support/deployment.js';
import { slowTests } from '../../support/servers.js';
import { POOL, recordOf } from '../turns/support.js';
import { at, calls, result, says, user, work } from './support.js';

const LENGTHS = [150, 1_500];

/** Resolves how many bytes a connection was given during `read`. */
async function bytesOf(baton, read: () => Promise<unknown>) {
  const { store, archive } = Baton.runtimeOf(baton);
  const readFile = archive.storage.read.bind(archive.storage);
  let bytes = 0;
  const files = vi.spyOn(archive.storage, 'read').mockImplementation(async function* (path, range) {
    for await (const chunk of readFile(path, range)) {
      bytes += chunk.length;
      yield chunk;
    }
  });
  const scripts = [vi.spyOn(store, 'tail'), vi.spyOn(store, 'inspectStored')];
  await read();
  for (const { mock } of scripts) bytes += JSON.stringify(mock.settledResults).length;
  for (const spy of [files, ...scripts]) spy.mockRestore();
  return bytes;
}

const exchange = (n: number) => [
  user(`question ${n}`),
  calls(`call${n}`),
  { type: 'tool_use', id: `call${n}`, name: 'run' },
  result(`call${n}`),
  says('r'.repeat(600)),
];

/** The same few checkpoints, notes, open calls and changes, spread over a history of any length. */
async function sessionOf(baton, length: number) {
  const session = await baton.create({ id: `s${length}` });
  const lease = await session.acquire();
  for (let n = 0; n < length; n += 10) {
    await lease.append(Array.from({ length: 10 }, (_, more) => exchange(n + more)).flat());
    if ((n + 10) % (length / 3) !== 0 || n + 10 === length) continue;
    await lease.checkpoint({ preview: 'here' });
    await session.annotate({ seq: 2, text: 'note', author: 'ann' });
    if (n < length / 2)
      await lease.append([user('stopped'), calls('left'), user('again'), says('no'), { type: 'retracted', count: 1 }]);
  }
  await lease.append([{ type: 'in_flight_start' }, calls('open')]);
  await lease.release();
}

const READS = {
  'the last messages': (session) => session.messages({ last: 40, format: 'openai' }),
  'the last messages, with ids that may repeat': (session) => session.messages({ last: 40, uniqueIds: false }),
  recovery: (session) => session.recovery(),
  checkpoints: (session) => session.checkpoints(),
  annotations: (session) => session.annotations(),
};

function expectFlat([short, long]: number[], what: string) {
  expect(long, what).toBeLessThanOrEqual(1.5 * short);
}

describe.each(slowTests ? ['hot', 'archived', 'cold', 'restored'] : ['hot', 'cold'])(
  'of a session that is %s',
  (temperature) => {
    it('takes at most 1.5 times the bytes at ten times the history', async () => {
      const deployment = await deploy();
      for (const length of LENGTHS) await sessionOf(deployment.baton, length);
      if (temperature === 'archived') await work(deployment.baton);
      const baton = temperature === 'archived' ? deployment.baton : await at(temperature, deployment, 's150', 's1500');
      const measure = async (read) => {
        const bytes = [];
        for (const length of LENGTHS) bytes.push(await bytesOf(baton, () => read(baton.session(`s${length}`))));
        return bytes;
      };
      for (const [name, read] of Object.entries(READS)) expectFlat(await measure(read), `${temperature} ${name}`);
      expect((await baton.session('s1500').recovery()).calls.map(({ id }) => id)).toEqual(['left', 'open']);

      // A connection reads the earlier ids once.
      for (const format of ['anthropic', 'ai-sdk-ui']) {
        const read = (session) => session.messages({ last: 20, format });
        await measure(read);
        expectFlat(await measure(read), `${temperature} ${format}`);
      }
    });
  },
);

it("of a turn's last messages is as much after ten times the history, and has no delta that is in Redis", async () => {
  const { baton } = await deploy();
  const bytes = new Map<string, number>();
  baton.agent(POOL, async (turn) => {
    if (turn.input.measure)
      bytes.set(turn.session.id, await bytesOf(baton, () => turn.messages({ last: 10, format: 'openai' })));
    return turn.model('reply', ({ stream }) => {
      stream('d'.repeat(50_000));
      return says('reply');
    });
  });
  for (const length of LENGTHS) {
    const events = Array.from({ length }, (_, n) => exchange(n)).flat();
    const session = await baton.create({ id: `s${length}`, ...POOL, events });
    for (let n = 0; n < 12; n++) await session.turns.request({ ...user('go'), measure: n === 11 });
  }
  expectFlat([...bytes.values()], 'a turn');
  expect(bytes.get('s1500')).toBeLessThan(50_000);
});

const historyOf = (length: number) => Array.from({ length }, (_, n) => exchange(n)).flat();

/** Of the reads, after `goOn` has added the same to a short and a long history that is in the archive. */
async function expectFlatAfter(baton, goOn, allOptions: object[]) {
  const sessions = [];
  for (const length of LENGTHS) sessions.push(await baton.create({ ...POOL, events: historyOf(length) }));
  for (const session of sessions) await goOn(session);
  await work(baton, ['archiver']);
  for (const options of allOptions) {
    const bytes = [];
    for (const session of sessions) bytes.push(await bytesOf(baton, () => session.messages(options)));
    expectFlat(bytes, JSON.stringify(options));
  }
}

it('does not grow with a history that came before the first turns, as in a fork or an import', async () => {
  const { baton } = await deploy();
  baton.agent(POOL, () => says('reply'));
  const goOn = async (session) => {
    for (let n = 0; n < 3; n++) await session.turns.request(user('go'));
  };
  await expectFlatAfter(baton, goOn, [{ last: 40, format: 'openai' }]);
});

it('does not grow with what an owner wrote before it acknowledged an input', async () => {
  const { baton } = await deploy();
  const goOn = async (session) => {
    const lease = await session.acquire();
    await lease.append(says('noted'), { ack: (await session.send(user('a word'))).lastSeq });
    await lease.release();
  };
  await expectFlatAfter(baton, goOn, [{ last: 40, format: 'openai' }]);
});

it('does not grow with what a compaction replaced while input was queued', async () => {
  const { baton } = await deploy();
  baton.agent(POOL, async (turn) => {
    if (turn.input.content !== 'compact') return says('reply');
    await turn.step('queue', () => turn.session.send(user('queued')));
    await turn.append('summary', { type: 'compaction', messages: [{ role: 'user', content: 'summary' }] });
  });
  const goOn = async (session) => {
    await session.turns.request(user('compact'));
    for (let n = 0; n < 12; n++) await session.turns.request(user('go'));
  };
  await expectFlatAfter(baton, goOn, [{}, { last: 40 }, { last: 2, format: 'ai-sdk-ui' }]);
});

it('keeps a bounded record, however many checkpoints and calls without a result there are', async () => {
  const { baton } = await deploy();
  const events = Array.from({ length: 300 }, (_, n) => [
    { type: 'checkpoint', promptIndex: n },
    calls(`call${n}`),
    ...Array.from({ length: 20 + (n % 7) }, () => ({ type: 'progress' })),
  ]);
  const session = await baton.create({ id: 's', events: events.flat() });
  const { timelineSpans, openCalls } = await recordOf(baton);
  expect([timelineSpans, openCalls].map((field) => field.split(' ').length)).toEqual([64, 64]);
  expect(await session.checkpoints()).toHaveLength(300);
  expect((await session.recovery()).calls).toHaveLength(300);
});
