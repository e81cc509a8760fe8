import { createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { NewEvent, SearchOptions, Session } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';
import { type Figure, inTurns, kilobyteEvent, type Rig, startRig, timed } from './harness.js';

const ROUNDS = 15;
const CALLS = 20;
const LIVE_EVENTS = 100;
const NEEDLE = 'the "naïve" approach';

function* turns(count: number): Generator<NewEvent> {
  for (let index = 0; index < count; index++) {
    yield index % 2 === 0 ? { type: 'user_input', content: `Prompt ${index}, s'il vous plaît` } : kilobyteEvent();
  }
}

/** A session of `count` events, of which the last hundred follow a compaction. */
async function compacted({ baton }: Rig, count: number): Promise<Session> {
  const session = await baton.create({ events: turns(count - LIVE_EVENTS - 1) });
  await session.append({ type: 'compaction', messages: [{ role: 'user', content: NEEDLE }] });
  for (const event of turns(LIVE_EVENTS)) await session.append(event);
  return session;
}

async function compareMessages(where: string, long: Session, short: Session): Promise<Figure> {
  const load = (session: Session) => async (): Promise<number> => {
    const ms = await timed(async () => {
      for (let call = 0; call < CALLS; call++) {
        const { messages } = await session.messages();
        if (messages.length !== LIVE_EVENTS + 1) throw new Error(`Got ${messages.length} messages.`);
      }
    });
    return ms / CALLS;
  };
  const samples = await inTurns(ROUNDS, { long: load(long), short: load(short) });
  return {
    name: `messages() on 100,000 events, ${where}`,
    unit: 'ms',
    samples: samples.long,
    baseline: { name: '1,000 events', samples: samples.short },
    atMost: 2,
  };
}

/** Splitting chunks by hand is faster than `readline`. Resolves the bytes read. */
async function readAndParse(archive: string): Promise<number> {
  let bytes = 0;
  for (const name of readdirSync(archive, { recursive: true, encoding: 'utf8' })) {
    if (!name.endsWith('.jsonl')) continue;
    const stream = createReadStream(join(archive, name), 'utf8');
    let rest = '';
    for await (const chunk of stream) {
      const lines = (rest + chunk).split('\n');
      rest = lines.pop() ?? '';
      for (const line of lines) JSON.parse(line);
    }
    bytes += stream.bytesRead;
  }
  return bytes;
}

async function compareSearch({ baton, settings }: Rig): Promise<Figure[]> {
  const megabytes = (await readAndParse(settings.archive)) / 1e6;
  const speed = (work: () => Promise<unknown>) => async (): Promise<number> => (1000 * megabytes) / (await timed(work));
  const search = (query: SearchOptions) => async (): Promise<void> => {
    let hits = 0;
    for await (const _ of baton.search(query)) hits++;
    if (hits !== 2) throw new Error(`Got ${hits} hits.`);
  };
  const { plain, ...searches } = await inTurns(3, {
    plain: speed(() => readAndParse(settings.archive)),
    text: speed(search({ text: NEEDLE })),
    'a regular expression': speed(search({ regex: 'na[iï]ve"? +(approach|way)' })),
  });
  return Object.entries(searches).map(([kind, samples]) => ({
    name: `Search for ${kind}`,
    unit: 'MB/s',
    samples,
    baseline: { name: 'reading the files and parsing each line', samples: plain },
    atLeast: 0.5,
  }));
}

export default async function (): Promise<Figure[]> {
  const rig = await startRig();
  const long = await compacted(rig, 100_000);
  const short = await compacted(rig, 1_000);
  const hot = await compareMessages('in Redis', long, short);
  await workOnce(rig.baton);
  return [hot, await compareMessages('archived', long, short), ...(await compareSearch(rig))];
}
