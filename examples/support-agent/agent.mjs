// The agent. Each handler runs from its top after a wait, a throw or a crash, so every effect is in a step.
import { isStepFailure } from 'agent-baton';

const HOUR = 3_600_000;
const MAX_ROUNDS = 8;
const says = (content) => ({ type: 'llm_response', content });

/** Serves the chats and their refunds on one connection. */
export function startAgent(baton, { model, shop }) {
  const tools = {
    look_up: (_turn, { order }) => shop.lookUp(order),
    // A sub-session waits for the manager, so the chat goes on meanwhile and Stop leaves the approval open. Its name
    // has the order in it, so a customer who asks again starts no second one.
    async refund(turn, { order }) {
      const { total } = await shop.lookUp(order);
      const input = { type: 'refund_request', order, total };
      const child = await turn.lease.spawn({ name: `refund-${order}`, pool: 'refunds', input });
      const isOpen = ['pending', 'active'].includes((await child.info()).lineage.status);
      return isOpen ? 'I have asked a manager.' : 'That refund has already been decided.';
    },
  };

  async function useTool(turn, key, call) {
    const run = () => {
      if (!Object.hasOwn(tools, call.name)) throw Object.assign(new Error('No such tool.'), { final: true });
      return tools[call.name](turn, call.input);
    };
    await turn.tool(key, call, run, { repeatable: true, retry: { attempts: 3 } }).catch((error) => {
      // The tool's last failure is stored as its result, for the model to read. Anything else, such as Stop, goes on up.
      if (!isStepFailure(error)) throw error;
    });
  }

  async function answer(turn) {
    for (let round = 1; round <= MAX_ROUNDS; round++) {
      const { messages } = await turn.messages({ uniqueIds: true });
      const response = await turn.model(`model ${round}`, ({ signal, stream }) =>
        model(messages, { signal, onText: stream }),
      );
      const calls = response.content.filter(({ type }) => type === 'tool_use');
      if (calls.length === 0) return response;
      // Models reuse ids, so a key is the call's place in the turn.
      await Promise.all(calls.map((call, index) => useTool(turn, `tool ${round}.${index}`, call)));
    }
    return says('I cannot work this out. Please write to our team.');
  }

  async function chat(turn) {
    const { input, session } = turn;
    switch (input.type) {
      case 'user_input':
        return answer(turn);
      case 'baton.child_finished':
        return says(input.report.outcome === 'succeeded' ? input.report.narrative : 'The refund did not go through.');
      case 'payment_settled': {
        const followUp = { type: 'follow_up', order: input.order };
        const remind = ({ idempotencyKey }) =>
          session.timers.set(`follow-up ${input.order}`, followUp, { afterMs: 2 * HOUR, idempotencyKey });
        await turn.step('follow up', remind, { repeatable: true });
        return says(`The bank has sent the money for order ${input.order}.`);
      }
      case 'follow_up':
        return says(`Has the money for order ${input.order} arrived?`);
    }
  }

  async function refund(turn) {
    const { order, total } = turn.input;
    const { approved } = await turn.tool(
      'pay',
      { name: 'pay_refund', input: { order, total } },
      // The shop pays once for a key, so this may run again after a crash.
      ({ idempotencyKey }) => shop.refund(order, { idempotencyKey }),
      { repeatable: true, approval: { prompt: `Refund $${total} for order ${order}?`, timeoutMs: 24 * HOUR } },
    );
    return says(approved ? `Order ${order} is refunded.` : `The refund for order ${order} was not approved.`);
  }

  return [baton.agent({ pool: 'support' }, chat), baton.agent({ pool: 'refunds' }, refund)];
}
