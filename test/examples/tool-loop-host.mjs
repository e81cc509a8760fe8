// The example's agent, watched from outside. As a program it serves one pool and kills itself at one point.
import { appendFileSync } from 'node:fs';
import { createAgent } from '../../examples/tool-loop/agent.mjs';
import { model, tools } from '../../examples/tool-loop/shop.mjs';

/** Writes a line to `ledger` for each call of the model or a tool, and calls `reach` between any two actions. */
export function watchedAgent(ledger, reach = () => undefined) {
  const counted =
    (name, fn) =>
    async (...args) => {
      await reach(`entering ${name}`);
      appendFileSync(ledger, `${name}\n`);
      await reach(`inside ${name}`);
      return fn(...args);
    };
  const handler = createAgent({
    model: counted('model', model),
    tools: Object.fromEntries(Object.entries(tools).map(([name, t]) => [name, { ...t, run: counted(name, t.run) }])),
  });
  return (lease) => {
    const watched = { session: lease.session, inbox: () => lease.inbox() };
    for (const method of ['run', 'record', 'step', 'append', 'ack']) {
      watched[method] = async (...args) => {
        const result = await lease[method](...args);
        await reach(`after ${method}`);
        return result;
      };
    }
    return handler(watched);
  };
}

if (process.env.DIE_AT) {
  const { connect } = await import('agent-baton');
  const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace, DIE_AT, LEDGER } = process.env;
  const baton = await connect({ redis, archive, namespace });
  let point = 0;
  const agent = watchedAgent(LEDGER, () => point++ === Number(DIE_AT) && process.kill(process.pid, 'SIGKILL'));
  baton.serve({ pool: `pool-${DIE_AT}`, ttlMs: 2_000 }, agent);
}
