// A host that does the jobs that its parent sends, and answers { type: 'done', value } or { type: 'done', code, reason }.
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { connect } from 'agent-baton';
import { startWorkers, workOnce } from 'agent-baton/workers';

const baton = await connect(JSON.parse(process.argv[2]));
const tell = (message) => new Promise((resolve) => process.send(message, resolve));
const outcomeOf = (promise) =>
  promise.then(
    (value) => ({ value }),
    ({ code, reason, message }) => ({ code, reason, message }),
  );

let proceed;
/** Says where it is, and stands still until it is told to go on or is killed. */
function standAt(step) {
  return new Promise((resolve) => {
    proceed = resolve;
    tell({ type: 'at', step });
  });
}

const synced = [];

/** From now on, stands still after each call that changes the disk. Syncs in a row are one step. */
async function stepThroughFiles() {
  const handle = await fs.open(process.execPath);
  await handle.close();
  const paths = new WeakMap();
  let last;
  const watch = (owner, name, matters = () => true) => {
    const original = owner[name];
    owner[name] = async function (...args) {
      const result = await original.apply(this, args);
      if (name === 'open') paths.set(result, args[0]);
      if (name === 'sync') synced.push(paths.get(this));
      if (!matters(...args)) return result;
      last = name;
      await standAt(name);
      return result;
    };
  };
  watch(fs, 'open', (_, flags) => flags !== 'r');
  for (const name of ['writeFile', 'mkdir', 'rename', 'rm']) watch(fs, name);
  watch(Object.getPrototypeOf(handle), 'sync', () => last !== 'sync');
  syncBuiltinESMExports();
}

const jobs = {
  go: () => new Promise(() => proceed()),
  synced: () => synced,

  handoff: ({ id, version }) => baton.session(id).handoff({ expectedOwnerVersion: version, to: { actor: baton.host } }),
  acquire: async ({ id }) => (await baton.session(id).acquire()).fence,
  claim: async ({ pool }) => (await baton.claim({ pool, onBehalfOf: baton.host }))?.lease.fence,
  append: ({ id, expectedSeq }) => baton.session(id).append({ type: 'note', by: baton.host }, { expectedSeq }),

  /** Appends batches of three for ever, several at a time, and tells of each that is acknowledged. */
  async write({ id, ...options }) {
    const lease = await baton.session(id).acquire(options);
    let next = 0;
    const lane = async () => {
      for (;;) {
        const n = next++;
        const seqs = await lease.append([0, 1, 2].map((part) => ({ type: 'note', n, part })));
        await tell({ type: 'acknowledged', n, ...seqs });
      }
    };
    await Promise.all([lane(), lane(), lane(), lane()]);
  },

  /** Stops itself, and on waking writes before any timer can tell it that its leases are over. */
  async sleepwalk({ ids, ...options }) {
    const leases = await Promise.all(ids.map((id) => baton.session(id).acquire(options)));
    await Promise.all(leases.map((lease) => lease.append({ type: 'note', n: 'awake' })));
    await tell('stopping');
    process.kill(process.pid, 'SIGSTOP');
    const stale = { type: 'note', n: 'stale' };
    const [plain, keyed, handing] = leases;
    const outcomes = [
      plain.append(stale),
      keyed.append(stale, { idempotencyKey: 'k' }),
      handing.handoff({ to: { actor: 'stale' } }),
    ];
    return {
      outcomes: await Promise.all(outcomes.map(outcomeOf)),
      aborted: leases.map(({ signal }) => signal.aborted),
    };
  },

  async handOver({ id, ttlMs, timeoutMs }) {
    const lease = await baton.session(id).acquire({ pool: 'cpu', ttlMs });
    await lease.handoff({ to: { pool: 'gpu' }, timeoutMs, prepare: () => standAt('prepare') });
  },

  serve(options) {
    baton.serve(options, async (lease) => {
      await standAt('handler');
      for await (const { seq } of lease.inbox()) await lease.append({ type: 'answer', by: baton.host }, { ack: seq });
    });
  },

  async work({ only }) {
    await stepThroughFiles();
    return workOnce(baton, { only });
  },

  async delete({ id }) {
    await stepThroughFiles();
    await baton.session(id).delete();
  },

  /** Starts one of everything that has a timer or a connection. */
  async beBusy() {
    const workers = startWorkers(baton, { everyMs: 50, flushMs: 0 });
    const session = await baton.create();
    const lease = await session.acquire();
    const drain = async (records) => {
      for await (const _ of records);
    };
    for (const wait of [
      drain(session.read({ follow: true })),
      drain(lease.inbox({ follow: true })),
      session.acquire({ waitMs: Infinity }),
      baton.claim({ pool: 'empty', onBehalfOf: 'client', waitMs: 600_000 }),
      (await baton.create()).handoff({ expectedOwnerVersion: 0, to: { pool: 'unserved' }, timeoutMs: 600_000 }),
    ]) {
      outcomeOf(wait);
    }
    await (await baton.create()).send({ type: 'note' }, { pool: 'chat' });
    await new Promise((started) => baton.serve({ pool: 'chat' }, () => new Promise(() => started())));
    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    const idle = await baton.create();
    while (!(await idle.info()).cold) await new Promise((resolve) => setTimeout(resolve, 20));
    jobs.close = async () => {
      await workers.close();
      await baton.close();
      // From here on, only what Baton has left behind can keep the process alive.
      process.channel.unref();
    };
  },
};

process.on('message', async ({ job, ...terms }) => {
  await tell({ type: 'done', ...(await outcomeOf((async () => jobs[job](terms))())) });
});
await tell('ready');
