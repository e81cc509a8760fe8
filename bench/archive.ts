import { createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Lease } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';
import { forkFixture } from '../test/support/processes.js';
import { type Figure, inTurns, kilobyteEvent, type Rig, rate, startRig, timed } from './harness.js';

/** The rate at which one archiver empties what one host wrote, each with the machine to itself; then both at once. */
async function archiver({ baton, settings }: Rig): Promise<Figure[]> {
  const event = kilobyteEvent();
  const leases = await Promise.all(Array.from({ length: 256 }, async () => (await baton.create()).acquire()));
  const write = (ms: number): Promise<number> =>
    rate(leases.length, ms, (lane) => (leases[lane] as Lease).append(event));
  const { host, drain } = await inTurns(3, {
    host: () => write(3_000),
    async drain(): Promise<number> {
      const started = performance.now();
      return (1000 * (await workOnce(baton, { only: ['archiver'] })).archivedRecords) / (performance.now() - started);
    },
  });

  const worker = forkFixture(new URL('processes/worker.mjs', import.meta.url), { args: [JSON.stringify(settings)] });
  await worker.next('ready');
  let lagSeconds = 0;
  for (let second = 0; second < 20; second++) {
    await write(1_000);
    lagSeconds = Math.max(lagSeconds, (await baton.lag()).seconds);
  }
  await worker.stop();
  return [
    {
      name: 'One archiver on disk, 256 sessions',
      unit: 'events/s',
      samples: drain,
      baseline: { name: 'one host at full speed', samples: host },
      atLeast: 1,
    },
    {
      name: 'The greatest lag in 20 s of both at once (the flush interval is 5 s)',
      unit: 's',
      samples: [lagSeconds],
      atMost: 10,
    },
  ];
}

/** Streams each file, splits it into lines and parses them. */
async function parseFiles(paths: string[]): Promise<void> {
  for (const path of paths) {
    let rest = '';
    for await (const chunk of createReadStream(path, 'utf8')) {
      const lines = (rest + chunk).split('\n');
      rest = lines.pop() ?? '';
      for (const line of lines) JSON.parse(line);
    }
  }
}

async function reads({ baton, settings }: Rig): Promise<Figure[]> {
  const batch = Array.from({ length: 1_000 }, kilobyteEvent);
  const fill = async (id: string, batches: number): Promise<void> => {
    const lease = await (await baton.create({ id })).acquire();
    for (let done = 1; done <= batches; done++) {
      await lease.append(batch);
      if (done % 100 === 50) await workOnce(baton, { only: ['archiver'] });
    }
    await lease.release();
  };
  await baton.project().configure({ retention: { coldAfterMs: 0 } });
  await fill('cold', 100);
  await workOnce(baton);
  const files = (readdirSync(settings.archive, { recursive: true }) as string[])
    .filter((path) => /cold\..*\.jsonl$/.test(path))
    .map((path) => join(settings.archive, path));
  const perSecond = (read: () => Promise<void>) => async (): Promise<number> =>
    (1000 * 100 * batch.length) / (await timed(read));
  const { ours, bare } = await inTurns(5, {
    bare: perSecond(() => parseFiles(files)),
    ours: perSecond(async () => {
      for await (const _ of baton.session('cold').read());
    }),
  });

  // The last 50,000 stay in Redis, so that the read crosses from one to the other.
  await fill('million', 1_000);
  const reader = forkFixture(new URL('processes/reader.mjs', import.meta.url), {
    args: [JSON.stringify(settings), 'million'],
  });
  const { records, megabytes } = await reader.next('read', 120_000);
  if (records < 1_000_000) throw new Error(`The reader got only ${records} records`);
  return [
    {
      name: 'Cold read',
      unit: 'records/s',
      samples: ours,
      baseline: { name: 'reading the files and parsing each line', samples: bare },
      atLeast: 0.7,
    },
    { name: 'Peak memory of a process that reads a million events', unit: 'MB', samples: [megabytes], atMost: 200 },
  ];
}

export default async function (): Promise<Figure[]> {
  return [...(await archiver(await startRig())), ...(await reads(await startRig()))];
}
