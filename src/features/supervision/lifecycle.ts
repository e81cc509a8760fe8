import { z } from 'zod';
import { readFields } from '../../core/log/info.js';
import { keySchema, type WriteOptions } from '../../core/options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import type { SessionEvent } from '../../model/events.js';
import { fieldIs } from '../../model/fields.js';
import { validateName } from '../../model/names.js';
import { BatonError, hasCode } from '../../util/errors.js';
import { copyJson } from '../../util/json.js';
import { validate } from '../../util/validate.js';

/** What to keep with a change of state. */
export interface TransitionOptions extends WriteOptions {
  /** Any JSON, kept in the event. */
  data?: unknown;
}

const schema = z.strictObject({ data: z.unknown().optional(), idempotencyKey: keySchema });

/** The script stores the move only from the state that the table was checked against. */
export async function transition(
  tenure: Tenure,
  to: string,
  options: TransitionOptions,
  also: SessionEvent[] = [],
): Promise<void> {
  const { data: given, idempotencyKey } = validate(schema, options, 'options');
  validateName(to, 'state');
  const data = given === undefined ? undefined : copyJson(given, 'data');
  await tenure.settled();
  const { state: from = '', lifecycle, question } = await readFields(tenure, ['state', 'lifecycle', 'question']);
  const states = lifecycle?.states;
  const legal = states?.[from];
  // In a final state nobody is left to act on an answer.
  const isFinal = states?.[to]?.length === 0;
  const closing = isFinal && question !== undefined ? [{ type: 'baton.question_expired', question }] : [];
  // An illegal move still goes to Redis, with a condition that cannot hold, since its key may have a receipt.
  const isLegal = legal?.includes(to) === true;
  const expect = [fieldIs('state', isLegal ? from : ''), ...(isFinal ? [fieldIs('question', question)] : [])];
  try {
    await tenure.write([{ type: 'baton.state_changed', from, to, data }, ...closing, ...also], {
      idempotencyKey,
      expect,
    });
  } catch (error) {
    if (!hasCode(error, 'INVALID_TRANSITION')) throw error;
    if (isLegal) return transition(tenure, to, { data, idempotencyKey }, also);
    const session = tenure.ref.id;
    const moves = legal?.length ? `It can go to ${legal.join(', ')}.` : 'That state is final.';
    const problem = legal
      ? `cannot go from ${from} to ${to}. ${moves}`
      : 'has no lifecycle. Give it one when you create it.';
    throw new BatonError('INVALID_TRANSITION', `Session ${JSON.stringify(session)} ${problem}`, {
      session,
      legal: legal ?? [],
    });
  }
}
