import { MemorySaver } from '@langchain/langgraph-checkpoint';
import type { SessionEvent } from '../../../index.js';
import { rebuild, remainder } from '../../shared/remainder.js';
import { digestOf } from '../../shared/steps.js';

const { serde } = new MemorySaver();

/** As LangGraph writes it in a checkpoint. The list keeps bytes and `undefined` JSON too. */
export async function serialise(value: unknown): Promise<unknown> {
  const [, bytes] = await serde.dumpsTyped([value]);
  return JSON.parse(Buffer.from(bytes).toString())[0];
}

export const revive = (json: unknown): Promise<unknown> => serde.loadsTyped('json', JSON.stringify(json));

/** The event, with whatever else is needed to give the serialised value back. */
export function withRest(event: SessionEvent, json: unknown): SessionEvent {
  return { ...event, by: 'langgraph', rest: remainder(json, event) };
}

export const jsonIn = (event: SessionEvent): unknown => rebuild(event.rest, event);

/** The first run goes on with the very object, unless redaction has changed what was stored. */
export function isAsWritten<Fresh extends { json: unknown }>(fresh: Fresh | undefined, json: unknown): fresh is Fresh {
  return fresh !== undefined && digestOf(fresh.json) === digestOf(json);
}
