import { InMemoryStore } from '@langchain/langgraph';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { BatonStore, turnHandler } from '../../src/adapters/langgraph/index.js';
import { POOL } from '../features/turns/support.js';
import { collect, deploy } from '../support/deployment.js';
import { slowTests } from '../support/servers.js';
import { graphOf, prompt } from './langgraph-support.js';

/** A text's counts of three letters. */
function indexOf(fields) {
  const embed = (text) => [...'abc'].map((letter) => text.split(letter).length);
  const embeddings = {
    embedDocuments: vi.fn(async (texts) => texts.map(embed)),
    embedQuery: async (text) => embed(text),
  };
  return { dims: 3, embeddings, fields };
}

const label = fc.constantFrom('a', 'b', 'é 1');
const namespace = fc.oneof(
  { weight: 12, arbitrary: fc.array(label, { minLength: 1, maxLength: 2 }) },
  fc.constantFrom([], ['a.b'], [''], ['langgraph']),
);
const key = fc.constantFrom('x', 'y:z', '__proto__', '');
const words = fc.constantFrom('a', 'bbb', 'abcc');
const value = fc.record(
  { text: words, score: fc.nat(3), more: fc.array(words, { maxLength: 2 }) },
  { noNullPrototype: true },
);
const optional = (fields) => fc.record(fields, { requiredKeys: [] });
const page = { limit: fc.nat(4), offset: fc.nat(2) };
const filter = fc.constantFrom(
  { score: 1 },
  { score: { $gte: 2 } },
  { text: { $in: ['a', 'bbb'] }, score: { $ne: 0 } },
);
const path = fc.array(fc.constantFrom('a', 'b', '*'), { maxLength: 2 });
const method = (name, ...args) => fc.tuple(fc.constant(name), ...args);
const put = method('put', namespace, key, value, fc.constantFrom(undefined, undefined, false, ['more[*]']));
const operation = fc.oneof(
  { weight: 4, arbitrary: put },
  method('get', namespace, key),
  method('delete', namespace, key),
  {
    weight: 2,
    arbitrary: method('search', fc.array(label, { maxLength: 1 }), optional({ filter, query: words, ...page })),
  },
  method('listNamespaces', optional({ prefix: path, suffix: path, maxDepth: fc.nat(2), ...page })),
  method(
    'batch',
    fc.array(fc.record({ namespace, key, value }, { requiredKeys: ['namespace', 'key'] }), { maxLength: 4 }),
  ),
);

/** Without the times, which differ. */
const outcomeOf = (store, [name, ...args]) =>
  store[name](...structuredClone(args)).then(
    (result) => JSON.parse(JSON.stringify([result], (field, each) => (field.endsWith('edAt') ? undefined : each))),
    ({ name, message }) => ({ name, message }),
  );

it.each([
  ['without an index', () => undefined],
  ['with an index', () => indexOf(['text'])],
])("answers as LangGraph's own store does, %s, whichever host is asked", async (_, makeIndex) => {
  const { baton, join } = await deploy();
  const other = await join();
  let stores = 0;
  const property = fc.asyncProperty(fc.array(operation, { minLength: 25, maxLength: 30 }), async (operations) => {
    const options = { id: `store-${stores++}`, index: makeIndex() };
    const [oracle, ...hosts] = [
      new InMemoryStore(options),
      new BatonStore(baton, options),
      new BatonStore(other, options),
    ];
    for (const [at, each] of operations.entries())
      expect(await outcomeOf(hosts[at % 2], each)).toEqual(await outcomeOf(oracle, each));
    const all = ['search', [], { query: 'ab', limit: 100 }];
    expect(await outcomeOf(new BatonStore(baton, options), all)).toEqual(await outcomeOf(oracle, all));
  });
  await fc.assert(property, { seed: 15, numRuns: slowTests ? 40 : 4 });
});

it('keeps the times of its log, embeds a text once, and gives out copies', async () => {
  const { baton } = await deploy();
  const index = indexOf(['text']);
  const writer = new BatonStore(baton, { index });
  for (const text of ['a', 'bb']) await writer.put(['ann'], 'likes', { text });
  const times = (await collect(baton.session('langgraph-store').read({ types: ['langgraph.put'] }))).map(
    ({ ts }) => new Date(ts),
  );
  const reader = new BatonStore(baton, { index });
  (await reader.get(['ann'], 'likes')).value.text = 'changed';
  expect(await reader.search(['ann'], { query: 'bb' })).toMatchObject([
    { value: { text: 'bb' }, createdAt: times[0], updatedAt: times[1], score: expect.closeTo(1) },
  ]);
  expect(index.embeddings.embedDocuments.mock.calls).toEqual([[['a']], [['bb']]]);
  const [reindexed] = await new BatonStore(baton, { index: indexOf(['$']) }).search([], { query: 'b' });
  expect(reindexed.score).toBeGreaterThan(0);
});

it('loses no put of hosts that write at once, is held from retention, and stores nothing of a bad batch', async () => {
  const { baton, join } = await deploy();
  const hosts = [new BatonStore(baton), new BatonStore(await join())];
  await Promise.all(Array.from({ length: 20 }, (_, at) => hosts[at % 2].put(['n'], String(at), { at })));
  const bad = [{ fine: true }, { when: new Date() }].map((value) => ({ namespace: ['n'], key: 'bad', value }));
  await expect(hosts[0].batch(bad)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  await expect(hosts[0].put(['n'], 'bad', undefined)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  expect(await hosts[1].search(['n'], { limit: 100 })).toHaveLength(20);
  expect((await baton.session('langgraph-store').info()).held).toBe(true);
  expect(await new BatonStore(baton.tenant('other')).listNamespaces()).toEqual([]);
});

it('is shared by the turns of all sessions', async () => {
  const { baton } = await deploy();
  const count = async ({ messages }, { store }) => {
    await store.put(['said'], messages[0].text, {});
    return { messages: [{ role: 'assistant', content: (await store.search(['said'])).map(({ key }) => key).join() }] };
  };
  baton.agent(POOL, turnHandler(graphOf({ count }, { store: new BatonStore(baton) })));
  await (await baton.create(POOL)).turns.request(prompt('one'));
  expect((await (await baton.create(POOL)).turns.request(prompt('two'))).reply).toMatchObject([{ content: 'one,two' }]);
});
