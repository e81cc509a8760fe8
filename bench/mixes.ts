import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { NewEvent } from 'agent-baton';
import { sharedTranscripts } from '../test/support/shared.js';
import { kilobyteEvent, type Rig } from './harness.js';

export const NO_TRANSCRIPTS = 'the transcripts are not beside the checkout';

async function realEvents({ baton }: Rig): Promise<NewEvent[]> {
  const events: NewEvent[] = [];
  for (const file of readdirSync(sharedTranscripts).filter((name) => /\.jsonl$|^chat-/.test(name))) {
    for await (const { event } of (await baton.import(join(sharedTranscripts, file))).read()) {
      if (!event.type.startsWith('baton.')) events.push(event);
    }
  }
  return events;
}

/** The events to append, by kind. There are no real ones without the public transcripts. */
export async function eventMixes(rig: Rig): Promise<Record<string, NewEvent[] | undefined>> {
  return {
    '1 KB': Array.from({ length: 64 }, kilobyteEvent),
    real: existsSync(sharedTranscripts) ? await realEvents(rig) : undefined,
  };
}
