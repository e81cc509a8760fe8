import { setTimeout as sleep } from 'node:timers/promises';
import { forkFixture } from '../test/support/processes.js';
import {
  type Figure,
  inTurns,
  kilobyteEvent,
  median,
  percentile,
  type Rig,
  repeat,
  startRig,
  timed,
} from './harness.js';

const ROUNDS = 5;
const SAMPLES = 1_000;

/** Each sample starts from rest, as a turn of a conversation does. */
async function spaced(measure: () => Promise<number>): Promise<number[]> {
  const samples: number[] = [];
  while (samples.length < SAMPLES) {
    samples.push(await measure());
    await sleep(1);
  }
  return samples;
}

async function betweenProcesses({ baton, redis, settings }: Rig): Promise<Figure[]> {
  const lease = await (await baton.create({ id: 'followed' })).acquire();
  const peer = forkFixture(new URL('processes/peer.mjs', import.meta.url), { args: [JSON.stringify(settings)] });
  await peer.next('ready');
  const event = kilobyteEvent();
  const delays = (write: (event: { type: string }) => Promise<unknown>) => async (): Promise<number[]> => {
    await spaced(() => timed(() => write({ ...event, sentAt: String(process.hrtime.bigint()) } as typeof event)));
    peer.send('report');
    return (await peer.next('delays')).delays;
  };
  const handoff = async (): Promise<number> => {
    const held = await (await baton.create()).acquire();
    return timed(() => held.handoff({ to: { pool: 'peer' } }));
  };
  const found = await inTurns(ROUNDS, {
    bare: delays((each) => redis.xadd('bare', '*', 'event', JSON.stringify(each))),
    followed: delays((each) => lease.append(each)),
    ping: () => spaced(() => timed(() => redis.ping())),
    handoff: () => spaced(handoff),
  });
  await peer.stop();
  return [
    ...[50, 99].map((rank) => {
      const at = (rounds: number[][]): number[] => rounds.map((samples) => percentile(samples, rank / 100));
      const baseline = { name: 'XADD to a blocked XREAD', samples: at(found.bare) };
      return {
        name: `Append to a follower in another process, p${rank}`,
        unit: 'ms',
        samples: at(found.followed),
        baseline,
        atMost: 2,
      };
    }),
    {
      name: 'Handoff between two processes, p50',
      unit: 'ms',
      samples: found.handoff.map(median),
      baseline: { name: 'PING', samples: found.ping.map(median) },
      atMost: 15,
    },
  ];
}

async function takeover({ baton, settings }: Rig, count: number): Promise<Figure> {
  const ttlMs = 1_500;
  const samples: number[] = [];
  while (samples.length < 3) {
    const ids: string[] = [];
    await repeat(count, async () => ids.push((await baton.create()).id));
    const holder = forkFixture(new URL('processes/holder.mjs', import.meta.url), {
      args: [JSON.stringify({ settings, ids, ttlMs })],
    });
    await holder.next('ready');
    const taken = new Set<string>();
    const all = new Promise<void>((resolve) => {
      const server = baton.serve({ pool: 'fleet', concurrency: count }, (lease) => {
        if (taken.add(lease.session.id).size === count) resolve(void server.close());
      });
    });
    holder.signal('SIGKILL');
    samples.push((await timed(() => all)) - ttlMs);
  }
  return {
    name: `Takeover of ${count} after SIGKILL: the last, past the lease time`,
    unit: 'ms',
    samples,
    atMost: 1_000,
  };
}

export default async function (): Promise<Figure[]> {
  const rig = await startRig();
  return [...(await betweenProcesses(rig)), await takeover(rig, 1), await takeover(rig, 1_000)];
}
