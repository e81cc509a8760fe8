import { once } from 'node:events';
import { connect } from 'agent-baton';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;

/** The first host hangs in the middle of its run, to be killed there. */
export const isFirst = process.argv[2] === 'first';
export const baton = await connect({ redis, archive, namespace });

export function hang() {
  process.send('hanging');
  return new Promise(() => {});
}

/** When told to, tries for the session once, and works on it. It keeps the lease, so that a slow rival is refused too. */
export async function work(run) {
  const session = await baton.open({ id: 'job' });
  process.send('ready');
  await once(process, 'message');
  const lease = await session
    .acquire({ ttlMs: isFirst ? 3_000 : 30_000 })
    .catch(({ code }) => void process.send({ refused: code }));
  if (!lease) return;
  process.send('acquired');
  process.send({ type: 'done', result: await run(lease) });
}
