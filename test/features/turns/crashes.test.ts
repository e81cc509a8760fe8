import { describe, expect, test } from 'vitest';
import { crashAtEveryWrite } from '../../../src/testing/index.js';
import { collect } from '../../support/deployment.js';
import { redisUrl, slowTests } from '../../support/servers.js';
import { POOL, says } from './support.js';

const HOUR = 3_600_000;
const PROMPT = { type: 'user_input', content: 'Hello' };

/** Each run must also leave the same conversation. */
async function atEveryWrite(scenario) {
  const { result } = await crashAtEveryWrite(
    async (fleet) => {
      const session = await fleet.baton.create({ id: 's', ...POOL });
      const agent = (handler, options = {}) => fleet.addHost((baton) => baton.agent({ ...POOL, ...options }, handler));
      const value = await scenario({ fleet, session, agent });
      await fleet.advance(0);
      return { value, messages: await session.messages() };
    },
    { redis: redisUrl() },
  );
  return result.value;
}

describe.runIf(slowTests)('wherever the host dies', { timeout: 300_000 }, () => {
  test('a child is made once, and its report reaches the turn', async () => {
    const value = await atEveryWrite(async ({ fleet, session, agent }) => {
      await agent(async (turn) => {
        if (turn.input.type === 'task') return says('Found it.');
        return says((await turn.delegate('find', { ...POOL, input: { type: 'task' } })).narrative);
      });
      const { reply } = await session.turns.request(PROMPT);
      return { reply, sessions: (await fleet.baton.list()).sessions.length };
    });
    expect(value).toEqual({ reply: [says('Found it.')], sessions: 2 });
  });

  test('input that a waitFor takes, early or late, gets no turn of its own', async () => {
    const value = await atEveryWrite(async ({ fleet, session, agent }) => {
      await session.send([PROMPT, { type: 'paid', part: 1 }, { type: 'user_input', content: 'Behind' }]);
      await agent(async (turn) => {
        if (turn.input.content !== 'Hello') return says(`Own turn: ${turn.input.type}`);
        const parts = [await turn.waitFor('one', { type: 'paid' }), await turn.waitFor('two', { type: 'paid' })];
        await turn.append('note', says(parts.map(({ part }) => part).join()));
      });
      await fleet.advance(0);
      await session.send({ type: 'paid', part: 2 });
      await fleet.advance(0);
      return (await collect<{ event }>(session.read({ types: ['llm_response'] }))).map(({ event }) => event.content);
    });
    expect(value).toEqual(['1,2', 'Own turn: user_input']);
  });

  test('a handoff goes on in the other pool', async () => {
    const value = await atEveryWrite(async ({ session, agent }) => {
      for (const pool of ['chat', 'gpu']) {
        const handler = async (turn) => {
          const first = await turn.step('first', () => pool, { repeatable: true });
          await turn.handoff('move', { to: { pool: 'gpu' } });
          return says(`${first} ${await turn.step('second', () => pool, { repeatable: true })}`);
        };
        await agent(handler, { pool });
      }
      return (await session.turns.request(PROMPT)).reply;
    });
    expect(value).toEqual([says('chat gpu')]);
  });

  test('the retry of a failed turn keeps its finished steps', async () => {
    const value = await atEveryWrite(async ({ fleet, session, agent }) => {
      let mended = false;
      const call = ({ stream }) => {
        stream('Hel');
        if (!mended) throw new Error('down');
        return 'Hello';
      };
      await agent(async (turn) => {
        const before = await turn.tool('look', { id: 'c', name: 'look' }, () => mended, { repeatable: true });
        return says(`${before} ${await turn.model('answer', call, { retry: { attempts: 2 } })}`);
      });
      const { lastSeq } = await session.send(PROMPT);
      await fleet.advance(HOUR);
      mended = true;
      return (await session.turns.wait((await session.turns.retry(lastSeq)).turn)).reply;
    });
    expect(value).toEqual([says('false Hello')]);
  });

  test('a reader who drops what is abandoned sees one whole answer', async () => {
    const value = await atEveryWrite(async ({ session, agent }) => {
      const call = async ({ stream }) => {
        for (const word of ['Hel', 'lo']) stream(word);
        return { content: 'Hello' };
      };
      await agent((turn) => turn.model('answer', call));
      let shown = '';
      for await (const update of session.turns.stream((await session.send(PROMPT)).lastSeq))
        shown = update.type === 'abandoned' ? '' : shown + (update.delta ?? '');
      return shown;
    });
    expect(value).toBe('Hello');
  });
});
