// Writes down what this process asks and is told. A line is in the file before the call leaves, so a kill loses none.
import { createHash } from 'node:crypto';
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { random, seat } from './seat.mjs';

const file = openSync(`${seat.histories}/${seat.name}.jsonl`, 'a');
const note = (entry) => writeSync(file, `${JSON.stringify({ at: Date.now(), ...entry })}\n`);
let names = 0;

/** A name that no other process or call has. */
export const fresh = () => `${seat.name}.${++names}`;

export const digest = (record) => createHash('sha256').update(JSON.stringify(record)).digest('hex').slice(0, 8);

export const nameOf = ({ tenant, id }) => `${tenant}/${id}`;

/** Makes a call. Attempts at one operation share `asked.op`, which the operation carries into the log. */
export async function call(kind, session, asked, action, describe = (answer) => answer) {
  const id = fresh();
  note({ id, kind, session: nameOf(session), asked });
  try {
    const answer = await action();
    note({ id, told: describe(answer) ?? {} });
    return answer;
  } catch (error) {
    note({ id, error: { code: error.code ?? 'THROWN', reason: error.reason, message: error.message } });
    throw error;
  }
}

/** As `call`, for an answer that the checker does not need. */
export const attempt = (kind, session, asked, action) => call(kind, session, asked, action, () => ({}));

/** Writes down something that has happened in this process. */
export const happened = (kind, session, facts) => attempt(kind, session, facts, () => undefined);

/** Half the time as a careful user would: with a key, and again while the outcome is unknown, or for no reason. */
export async function write(kind, session, asked, action, { key = asked.op, describe } = {}) {
  if (random.chance(0.5)) return call(kind, session, asked, () => action({}), describe);
  const keyed = () => call(kind, session, asked, () => action({ idempotencyKey: key }), describe);
  for (let left = 3; ; left--) {
    try {
      const answer = await keyed();
      return random.chance(0.2) ? await keyed() : answer;
    } catch (error) {
      if (error.code !== 'OUTCOME_UNKNOWN' || left === 0) throw error;
      await sleep(100);
    }
  }
}

/** `terms` are the options that the lease was asked for with. */
export function granted({ fence, ownerVersion, session }, { onBehalfOf, ttlMs, maxAttempts }) {
  const [host, guest] = [onBehalfOf ?? seat.name, onBehalfOf !== undefined];
  return happened('grant', session, { fence, ownerVersion, host, guest, ttlMs, maxAttempts });
}

/** The call has been written down, so its refusal needs no more than that. Any other error ends the process. */
export function refused(error) {
  if (error.name !== 'BatonError') throw error;
}
