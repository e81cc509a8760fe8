import { z } from 'zod';
import { readField, readFields } from '../../core/log/info.js';
import type { Log, Writer } from '../../core/log/log.js';
import type { ActorOptions } from '../../core/log/write.js';
import { actorShape, checkInput, senderOf } from '../../core/log/write.js';
import { delaySchema, dueTimeSchema } from '../../core/options.js';
import { encodeBatch } from '../../model/batch.js';
import type { NewEvent, SessionEvent } from '../../model/events.js';
import { nameSchema, validateName } from '../../model/names.js';
import { requireJsonWithin } from '../../util/json.js';
import { isoOf } from '../../util/time.js';
import { validate } from '../../util/validate.js';

/** Input that is still to arrive. */
export interface Timer {
  name: string;
  /** ISO 8601. */
  at: string;
  pool?: string;
  event: SessionEvent;
}

/** When a timer fires, by Redis's clock: give `afterMs` or `at`. */
export interface TimerOptions extends ActorOptions {
  afterMs?: number;
  at?: Date;
  /** The pool to wake, as for `send`. */
  pool?: string;
}

const MAX_TIMERS = 1_000;
const MAX_EVENT_BYTES = 64 * 1024;

const setSchema = z
  .strictObject({
    ...actorShape,
    afterMs: delaySchema.transform(Math.ceil).optional(),
    at: dueTimeSchema.optional(),
    pool: nameSchema.optional(),
  })
  .refine(({ afterMs, at }) => (afterMs === undefined) !== (at === undefined), 'give either "afterMs" or "at"');

/** A session's timers. Each is input that arrives later: once, never early, and with no worker needed. */
export class SessionTimers {
  readonly #log: Log<Writer>;

  /** @internal */
  constructor(log: Log<Writer>) {
    this.#log = log;
  }

  /** Sets a timer, in place of any of this name. */
  async set(name: string, event: NewEvent, options: TimerOptions): Promise<{ at: string }> {
    const { actor, idempotencyKey, ...when } = validate(setSchema, options, 'options');
    const events = checkInput([event]);
    requireJsonWithin(events[0], MAX_EVENT_BYTES, "a timer's event", 'Keep the rest in a named value.');
    const { runtime, ref } = this.#log;
    const batch = encodeBatch(events, runtime.rules);
    const request = {
      ...when,
      ...senderOf(runtime, actor),
      name: validateName(name, 'name'),
      effects: JSON.stringify(batch.effects),
      limit: MAX_TIMERS,
    };
    const keyScope = { kind: 'set', detail: [request.actorKey, name] };
    const { at = 0 } = await runtime.store.run('timer', ref, request, { batch, idempotencyKey, keyScope });
    return { at: isoOf(at) };
  }

  /** Resolves whether there was one that had yet to fire. */
  async clear(name: string, options: ActorOptions = {}): Promise<{ cleared: boolean }> {
    const { actor, idempotencyKey } = validate(z.strictObject(actorShape), options, 'options');
    const { runtime, ref } = this.#log;
    const request = { ...senderOf(runtime, actor), name: validateName(name, 'name') };
    const keyScope = { kind: 'clear', detail: [request.actorKey, name] };
    return { cleared: (await runtime.store.run('timer', ref, request, { idempotencyKey, keyScope })).cleared === true };
  }

  /** Those that have yet to fire, earliest first. */
  async list(): Promise<Timer[]> {
    const named = (await readField(this.#log, 'timers')) ?? [];
    const fields = await readFields(this.#log, ['timers', ...named.map(({ name }) => `timer:${name}` as const)]);
    return (fields.timers ?? []).flatMap(({ name, at, pool }) => {
      const [event] = fields[`timer:${name}`]?.split('\n') ?? [];
      return event
        ? [{ name, at: isoOf(at), ...(pool !== undefined && { pool }), event: JSON.parse(event) as SessionEvent }]
        : [];
    });
  }
}
