import { createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { NewEvent, SearchOptions, Session } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';
import { type Figure, inTurns, kilobyteEvent, type Rig, startRig, timed } from './harness.js';

const ROUNDS = 7;
const CALLS = 50;
const LIVE_EVENTS = 100;
const NEEDLE = 'the "naïve" approach';

/** A conversation of `count` events, of which the last hundred follow a compaction. */
function* history(count: number): Generator<NewEvent> {
  for (let index = 0; index < count; index++) {
    if (index === count - LIVE_EVENTS - 1) yield { type: 'compaction', messages: [{ role: 'user', content: NEEDLE }] };
    else yield index % 2 === 0 ? { type: 'user_input', content: `Prompt ${index}, s'il vous plaît` } : kilobyteEvent();
  }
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
  const { plain, ...searches } = await inTurns(5, {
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
  const long = await rig.baton.create({ events: history(100_000) });
  const short = await rig.baton.create({ events: history(1_000) });
  const hot = await compareMessages('in Redis', long, short);
  await workOnce(rig.baton);
  return [hot, await compareMessages('archived', long, short), ...(await compareSearch(rig))];
}
