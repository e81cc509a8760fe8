import { resolve } from 'node:path';
import type { SessionEvent } from '../../index.js';
import { openTranscript, type Transcript } from '../../transcript/import/index.js';
import { warn } from '../output.js';
import { findSources, noTranscriptIn, openSource } from '../sources.js';
import { type Job, STAGES, type Step } from './protocol.js';

const BATCHES_A_STAGE = 10;
const BATCH = { events: 1_000, characters: 256 * 1024 };
/** The stages that end in a handoff, which is refused during a run. */
const STAGES_BEFORE_HANDOFFS = 2;

async function stopsOf({ events }: Transcript): Promise<number[]> {
  // For each position, whether a run is open there.
  const inRun = [false];
  for await (const { type } of events)
    inRun.push(type === 'in_flight_start' || (type !== 'in_flight_end' && inRun.at(-1) === true));
  return Array.from({ length: STAGES }, (_, stage) => {
    const stop = Math.floor(((inRun.length - 1) * (stage + 1)) / STAGES);
    return stage < STAGES_BEFORE_HANDOFFS ? inRun.lastIndexOf(false, stop) : stop;
  });
}

/** Reads every file through, so that a bad one is refused before any process starts. */
export async function planReplays(paths: string[]): Promise<Job[]> {
  const jobs: Job[] = [];
  for (const source of await findSources(paths)) {
    const { file, id } = source;
    const transcript = await openSource(source, {
      onProblem: ({ line, message }) => warn(`${file}, line ${line}: ${message}`),
    });
    if (transcript) jobs.push({ session: id, file: resolve(file), stops: await stopsOf(transcript) });
  }
  if (jobs.length === 0) throw noTranscriptIn(paths);
  return jobs;
}

/** The events that were planned. A transcript that is still being written may have more by now. */
export async function* sourceEvents(file: string, { stops }: Job): AsyncGenerator<SessionEvent> {
  let left = stops.at(-1) ?? 0;
  for await (const event of (await openTranscript(file)).events) {
    if (left-- === 0) return;
    yield event;
  }
}

export async function* replaySteps(file: string, job: Job, from: number): AsyncGenerator<Step> {
  const size = Math.min(BATCH.events, (job.stops.at(-1) ?? 0) / (STAGES * BATCHES_A_STAGE));
  let events: SessionEvent[] = [];
  let [position, characters] = [0, 0];
  for await (const event of sourceEvents(file, job)) {
    if (++position <= from) continue;
    events.push(event);
    characters += JSON.stringify(event).length;
    if (events.length < size && characters < BATCH.characters && !job.stops.includes(position)) continue;
    yield { events, position };
    [events, characters] = [[], 0];
  }
}
