// A turn with a model call, two parallel tools, two approvals and a sleep. Its calls go in a file, which outlasts a kill.
import { appendFileSync, readFileSync } from 'node:fs';

export const callsIn = (ledger) => readFileSync(ledger, 'utf8').split('\n').filter(Boolean).map(JSON.parse);

export function shippingAgent(ledger, sleepMs) {
  const call = (name, idempotencyKey) => {
    appendFileSync(ledger, `${JSON.stringify({ name, idempotencyKey })}\n`);
    return `${name} done`;
  };
  const calls = ['refund', 'ship'].map((name) => ({ type: 'tool_use', id: `call_${name}`, name, input: { order: 7 } }));

  return async (turn) => {
    const { content } = await turn.model('plan', () => call('model') && { content: calls });
    const results = await Promise.all([
      // The bank takes a key, so this may run again.
      turn.tool('refund', content[0], ({ idempotencyKey }) => call('refund', idempotencyKey), {
        approval: 'Refund?',
        repeatable: true,
      }),
      // The carrier takes none, so after an interruption it is asked.
      turn
        .tool('ship', content[1], () => call('ship'), { approval: 'Ship?' })
        .catch(async (error) => {
          if (error.code !== 'STEP_INTERRUPTED') throw error;
          const shipOnce = () => (callsIn(ledger).some(({ name }) => name === 'ship') ? 'ship done' : call('ship'));
          return { approved: true, result: await turn.step('ship if not shipped', shipOnce, { repeatable: true }) };
        }),
    ]);
    await turn.sleep('cool off', sleepMs);
    return { type: 'llm_response', content: results.map(({ result }) => result).join(', ') };
  };
}
