import type { Baton, TurnOutcome } from '../../index.js';
import { describeEvent } from '../describe-turn.js';
import type { Fleet, Heard } from './fleet.js';
import type { Narrator } from './narrator.js';
import { REFUND } from './protocol.js';
import { REQUEST } from './refund.js';

const TIMEOUT_MS = 60_000;

/** What the demo saw of the durable turn. */
export interface RefundSeen {
  status: TurnOutcome['status'];
  holderWhileWaiting: string | null;
}

/** A turn is killed between two tools, waits for an approval with no process, and pays. */
export async function playRefund(
  baton: Baton,
  fleet: Fleet,
  narrator: Narrator,
  signal: AbortSignal,
): Promise<RefundSeen> {
  const patience = { signal, timeoutMs: TIMEOUT_MS };
  narrator.heading('5. A turn is killed between two tools, waits for an approval, and pays once');
  const session = await baton.create(REFUND);
  const mark = fleet.news.length;
  narrator.say('user', `sends "${REQUEST}"`);
  const { lastSeq: turn } = await session.send({ type: 'user_input', content: REQUEST });

  const isPausing = (news: Heard): boolean => news.type === 'turn' && news.pausing === true;
  const { host: victim } = await fleet.next('the first tool', isPausing, mark);
  const pid = fleet.pids[victim];
  await fleet.kill(victim);
  narrator.say(victim, `is killed (kill -9 ${pid})`, 'bad');

  await session.turns.wait(turn, { ...patience, untilWaiting: true });
  const { question, holder } = await session.info();
  if (question) {
    narrator.say('turn', `asks "${question.prompt}", and ${holder ?? 'no host'} holds it while it waits`, 'notice');
    narrator.say('person', 'approves');
    await session.answer(question.id, 'approve');
  }
  const { status, reply } = await session.turns.wait(turn, patience);
  narrator.say('user', `gets "${reply.map(describeEvent).join(' ')}"`, status === 'completed' ? 'good' : 'bad');
  await session.archived((await session.info()).lastSeq, patience);
  return { status, holderWhileWaiting: holder };
}
