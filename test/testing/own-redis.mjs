// Uses the kit with no test runner, and ends as its argument says.
import { crashAtEveryWrite, startTestFleet } from 'agent-baton/testing';
import { startWorkers } from 'agent-baton/workers';

const [ending] = process.argv.slice(2);
const pool = { pool: 'chat' };

if (ending === 'crashes') {
  const { crashes } = await crashAtEveryWrite(async (fleet) => {
    // The lease and the step of a dead host would each keep this process alive for an hour.
    const slow = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    await fleet.addHost((baton) =>
      baton.agent({ ...pool, ttlMs: 3_600_000 }, async (turn) => {
        const done = turn.step('quick', () => 1, { repeatable: true });
        await turn.step('slow', (context) => Promise.race([done, slow(context)]), { repeatable: true });
      }),
    );
    return (await (await fleet.baton.create(pool)).turns.request({ type: 'prompt' })).status;
  });
  console.log(`${crashes.length} crashes`);
} else {
  const fleet = await startTestFleet();
  fleet.baton.agent(pool, (turn) => turn.sleep('nap', 3_600_000));
  const workers = startWorkers(fleet.baton, { only: ['archiver'], flushMs: 0 });
  const session = await fleet.baton.create(pool);
  const { lastSeq } = await session.send({ type: 'prompt' });
  await fleet.advance(3_600_000);
  console.log((await session.turns.wait(lastSeq)).status);
  await workers.close();
  process.send('ready');
  await new Promise((resolve) => process.once('message', resolve));
  await fleet[Symbol.asyncDispose]();
}
process.disconnect();
