import { z } from 'zod';
import { readField, readFields } from '../../core/log/info.js';
import type { Log } from '../../core/log/log.js';
import { foldRecords } from '../../core/log/read.js';
import { readValues, valueEvent } from '../../core/log/values.js';
import { keySchema, seqSchema, type WriteOptions, writeSchema } from '../../core/options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { update } from '../../core/ownership/update.js';
import { checkEvent } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import { isOwnEvent } from '../../model/own-events.js';
import { BatonError, hasCode } from '../../util/errors.js';
import { validate } from '../../util/validate.js';
import { transition } from '../supervision/lifecycle.js';
import { ask } from '../supervision/questions.js';
import { advanceCoder, type CoderEvent, type CoderRecord, coderEventSchema, NEW_CODER_RECORD } from './coder-events.js';
import type { WorkspaceState } from './git/state.js';
import { readSaved } from './saved.js';

const CODER = 'baton.coder';
const FIELD = `value:${CODER}` as const;
/** Begins the id of a request for approval. The rest names its files, so that a late answer cannot approve others. */
const APPROVAL = 'approval:';

const progressSchema = z.strictObject({ ack: seqSchema.optional(), idempotencyKey: keySchema });

/** A progress event, with the value that it changes. */
function withRecord(stored: unknown, event: CoderEvent): SessionEvent[] {
  const before = (stored as CoderRecord | undefined) ?? NEW_CODER_RECORD;
  const after = advanceCoder(before, event);
  return after === before ? [event] : [event, valueEvent(CODER, after)];
}

/** The owner's side of a session with the `coder` lifecycle. */
export class Coder {
  readonly #tenure: Tenure;

  /** @internal */
  constructor(tenure: Tenure) {
    this.#tenure = tenure;
  }

  /** Appends a progress event, and updates `session.coder()` in the same batch. */
  async progress(event: CoderEvent, options: WriteOptions & { ack?: number } = {}): Promise<void> {
    const checked = validate(coderEventSchema, checkEvent(event, 'event'), 'event');
    const conditions = validate(progressSchema, options, 'options');
    await update(this.#tenure, FIELD, (stored) => withRecord(stored, checked), conditions);
  }

  /**
   * Saves the workspace, moves to `needs_approval` and opens a question, all for exactly these files.
   * Once someone has answered `approve`, `workspace.publish()` works.
   */
  async requestApproval(prompt = 'Publish this work?', options: WriteOptions = {}): Promise<{ id: string }> {
    const tenure = this.#tenure;
    validate(z.string().min(1).max(16_000), prompt, 'prompt');
    const keyed = validate(writeSchema, options, 'options');
    await tenure.save();
    await tenure.settled();
    const saved = await readSaved(tenure);
    const data = saved && { branch: saved.branch, snapshot: saved.snapshot, tree: saved.tree };
    const id = APPROVAL + (saved?.tree.slice(0, 16) ?? 'none');
    const question = { id, prompt, choices: ['approve', 'reject'], data };
    const again = (await readFields(tenure, ['state'])).state === 'needs_approval';
    // The move is tried even then, since its key may have a receipt.
    await transition(tenure, 'needs_approval', keyed, [{ type: 'baton.asked', ...question }]).catch(
      (error: unknown) => {
        if (!again || !hasCode(error, 'INVALID_TRANSITION')) throw error;
        return ask(tenure, { ...question, ...keyed });
      },
    );
    return { id };
  }
}

export async function readCoder(log: Log): Promise<CoderRecord | undefined> {
  return (await readValues(log, [CODER]))[0] as CoderRecord | undefined;
}

/** Refuses unless the latest request for approval was for these files, and was granted. */
export async function requireApproval(log: Log, state: string | undefined, work: WorkspaceState): Promise<void> {
  let approved = false;
  let [id, tree]: unknown[] = [];
  await foldRecords(log, { types: ['baton.asked', 'baton.answered'] }, ({ event }) => {
    if (isOwnEvent(event, 'baton.asked') && event.id.startsWith(APPROVAL)) {
      [approved, id, tree] = [false, event.id, Object(event.data).tree];
    }
    if (isOwnEvent(event, 'baton.answered') && event.question === id) approved = event.answer === 'approve';
  });
  const granted = (state === 'needs_approval' || state === 'merged') && approved;
  if (granted && tree === work.tree) return;
  const session = log.ref.id;
  const problem = granted ? 'has changed since it was approved' : 'has not been approved';
  throw new BatonError(
    'INVALID_TRANSITION',
    `The work of session ${JSON.stringify(session)} ${problem}. Call lease.coder.requestApproval(), and wait for the answer.`,
    { session, reason: 'not_approved' },
  );
}

export async function completeCoder(tenure: Tenure, branch: string, commit: string): Promise<void> {
  await tenure.settled();
  const events = withRecord(await readField(tenure, FIELD), { type: 'merge_completed', branch, commit });
  await transition(tenure, 'merged', {}, events);
}
