import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { needTranscripts } from '../../support/shared.js';
import { at, TEMPERATURES, textOf } from './support.js';

const parseLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

it.for(TEMPERATURES)('flat files give their messages and summaries as %s sessions', async (temperature, context) => {
  const folder = join(needTranscripts(context), 'flat');
  const expected = Object.entries(JSON.parse(readFileSync(join(folder, 'expected.json'), 'utf8')));
  const deployment = await deploy();
  for (const [id] of expected) await deployment.baton.import(join(folder, id), { id });

  const baton = await at(temperature, deployment, ...expected.map(([id]) => id));
  expect(expected).toHaveLength(3);
  for (const [id, { messages, summary }] of expected) {
    const session = baton.session(id);
    const zeros = { toolErrorCount: 0, fileChangeCount: 0, compactionCount: 0 };
    const { usage, treeUsage, treeTokenTotal, ...shown } = (await session.info()).summary;
    expect(shown).toEqual({ ...zeros, ...summary, id: undefined });
    expect([usage.input + usage.output, treeTokenTotal, treeUsage]).toEqual([
      shown.tokenTotal,
      shown.tokenTotal,
      usage,
    ]);
    expect((await session.messages({ unanswered: 'drop' })).messages).toEqual(
      messages.map(({ role, content }) => ({ role, content })),
    );
  }
});

it('every transcript comes back with equal records, from Redis and from the archive', async (context) => {
  const folder = needTranscripts(context);
  const names = readdirSync(folder, { recursive: true }).filter((name) => /\.jsonl$|^chat-/.test(name));
  const deployment = await deploy();
  for (const id of names) await deployment.baton.import(join(folder, id), { id });

  expect(names.length).toBeGreaterThan(10);
  for (const temperature of ['hot', 'restored']) {
    const baton = await at(temperature, deployment);
    for (const id of names) {
      const records = (text) => JSON.stringify(id.endsWith('.json') ? JSON.parse(text) : parseLines(text));
      const exported = records(await textOf(baton.session(id).export('original')));
      expect(exported === records(readFileSync(join(folder, id), 'utf8')), id).toBe(true);
    }
  }
});
