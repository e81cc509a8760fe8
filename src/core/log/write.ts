import { z } from 'zod';
import { type Actor, actorKey, actorSchema } from '../../model/actor.js';
import { type Batch, checkEvents, encodeBatch } from '../../model/batch.js';
import { isKnownType, isOwnType, type SessionEvent } from '../../model/events.js';
import type { Expectation } from '../../model/fields.js';
import { nameSchema } from '../../model/names.js';
import { isInput } from '../../model/own-events.js';
import type { RunOptions } from '../../store/store.js';
import type { RequestOf } from '../../store/transitions.js';
import { invalid, validate } from '../../util/validate.js';
import { keySchema, seqSchema, type WriteOptions, writeSchema } from '../options.js';
import type { Log, Writer } from './log.js';
import { checkWithValues, valuesSchema, type WithValues } from './values.js';

/** The seqs that a batch was given. */
export interface Appended {
  firstSeq: number;
  lastSeq: number;
}

/** A write by someone who may not be the owner. */
export interface ActorOptions extends WriteOptions {
  /** Who writes. An actor who has handed the session on is refused. */
  actor?: Actor;
}

/** For `session.append`. */
export interface AppendOptions extends ActorOptions, WithValues {
  /** Append only if the session ends at this seq. */
  expectedSeq?: number;
}

/** For `session.send`. */
export interface SendOptions extends ActorOptions {
  /** The pool to wake if nobody is working on the session. The default is the one that it has. */
  pool?: string;
}

/** What Baton's own writes may ask for as well. */
type OwnOptions = { expect?: Expectation[] } & Pick<RunOptions, 'evenWhenFull'>;

export const actorShape = { actor: actorSchema.optional(), idempotencyKey: keySchema };
const appendSchema = z.strictObject({ ...actorShape, expectedSeq: seqSchema.optional(), values: valuesSchema });
const sendSchema = z.strictObject({ ...actorShape, pool: nameSchema.optional() });

export function senderOf({ host }: Writer, actor: Actor | undefined): { from: string; actorKey?: string } {
  return { from: JSON.stringify({ host, actor }), actorKey: actor && actorKey(actor) };
}

/** Checks what is sent as input: the types that make up an agent's own turn are the owner's alone. */
export function checkInput(input: unknown): SessionEvent[] {
  const events = checkEvents(input);
  const owners = events.find(({ type }) => type !== 'user_input' && isKnownType(type));
  if (owners)
    throw invalid('event.type', `only the owner writes "${owners.type}". Send user_input, or a type of your own`);
  return events;
}

/** Serialises a batch from someone other than the owner, and puts what is input in the inbox. */
export function encodeFrom(runtime: Writer, events: SessionEvent[]): Batch {
  const batch = encodeBatch(events, runtime.rules);
  const inputs = events.flatMap((event, offset) => (isInput({ from: runtime, event }) ? [offset] : []));
  for (const offset of new Set([...inputs.slice(0, 1), ...inputs.slice(-1)]))
    batch.effects.push(['input', 'inputSeq', offset]);
  return batch;
}

/** Who writes, and which of the coordinator's events, so that one key can serve several kinds of write. */
export function keyScopeOf(writer: 'holder' | 'free' | 'other', events: SessionEvent[]): string {
  const [first] = events;
  if (!first) return `${writer} ack`;
  return isOwnType(first.type) ? `${writer} ${first.type} ${first.name} ${first.held}` : writer;
}

async function write(
  { runtime, ref }: Log<Writer>,
  request: RequestOf<'write'>,
  options: RunOptions & { batch: Batch },
): Promise<Appended> {
  try {
    const { firstSeq, lastSeq } = await runtime.store.run('write', ref, request, options);
    runtime.telemetry.count('appended_events', undefined, options.batch.count);
    return { firstSeq, lastSeq };
  } catch (error) {
    runtime.telemetry.refused(error);
    throw error;
  }
}

/** Writes as the owner would, while nobody holds the session. The events have been checked. */
export function writeFree(
  log: Log<Writer>,
  events: SessionEvent[],
  options: AppendOptions & OwnOptions = {},
): Promise<Appended> {
  const { actor, expectedSeq, expect, idempotencyKey, evenWhenFull } = options;
  return write(
    log,
    { actorKey: actor && actorKey(actor), expectedSeq, expect },
    {
      batch: encodeBatch(events, log.runtime.rules),
      idempotencyKey,
      evenWhenFull,
      keyScope: keyScopeOf('free', events),
    },
  );
}

/** Writes beside the owner, marked as the sender's. The events have been checked. */
export function writeFrom(
  log: Log<Writer>,
  events: SessionEvent[],
  options: SendOptions & OwnOptions = {},
): Promise<Appended> {
  const { runtime } = log;
  const { actor, pool, expect, idempotencyKey, evenWhenFull } = options;
  const request = {
    ...senderOf(runtime, actor),
    pool,
    expect,
    trace: runtime.telemetry.traceparent(),
  };
  return write(log, request, {
    batch: encodeFrom(runtime, events),
    idempotencyKey,
    evenWhenFull,
    keyScope: keyScopeOf('other', events),
  });
}

export async function append(log: Log<Writer>, events: unknown, options: AppendOptions): Promise<Appended> {
  const { values, ...conditions } = validate(appendSchema, options, 'options');
  return writeFree(log, checkWithValues(events, values), conditions);
}

export async function send(log: Log<Writer>, input: unknown, options: SendOptions): Promise<Appended> {
  const [events, checked] = [checkInput(input), validate(sendSchema, options, 'options')];
  return log.runtime.telemetry.span('send', log.ref, () => writeFrom(log, events, checked));
}

export async function hold(log: Log<Writer>, held: boolean, options: WriteOptions): Promise<void> {
  const event = { type: 'baton.held', held: validate(z.boolean(), held, 'held') };
  await writeFrom(log, [event], { ...validate(writeSchema, options, 'options'), evenWhenFull: true });
}
