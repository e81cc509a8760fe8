import { z } from 'zod';
import { readFields } from '../../core/log/info.js';
import type { Log, Writer } from '../../core/log/log.js';
import { sibling } from '../../core/log/log.js';
import { keySchema, type WriteOptions } from '../../core/options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import type { SubSessionStatus } from '../../model/info.js';
import { validateName } from '../../model/names.js';
import { BatonError } from '../../util/errors.js';
import { invalid, validate } from '../../util/validate.js';
import { moveSubSession, requireStatus } from '../delegation/tree.js';
import { openWorkspaceOf } from './open.js';
import type { Standing } from './saved.js';
import { STANDING_FIELDS, savedIn } from './saved.js';

/** How a merge went. After a conflict the parent's workspace is exactly as it was. */
export type Merged = { status: 'merged' } | { status: 'merge_conflict'; files: string[] };

const WAITING: SubSessionStatus[] = ['awaiting_merge', 'merge_conflict'];
const text = z.string().min(1).max(4_000).optional();

async function childOf(
  tenure: Tenure,
  given: string | { id: string },
): Promise<{ child: Log<Writer>; fields: Standing }> {
  const child = sibling(tenure, validateName(typeof given === 'string' ? given : given?.id, 'child'));
  const fields = await readFields(child, STANDING_FIELDS);
  if (fields.lineage?.parent === tenure.ref.id) return { child, fields };
  throw invalid('child', `${JSON.stringify(child.ref.id)} is not a sub-session of ${JSON.stringify(tenure.ref.id)}`);
}

/**
 * The child becomes `merged` only after the parent's log names the merged work. So a next owner who finds it `merging`
 * merges again, which changes nothing if that work is there already.
 */
export async function mergeChild(
  tenure: Tenure,
  given: string | { id: string },
  options: WriteOptions & { message?: string },
): Promise<Merged> {
  const { message } = validate(z.strictObject({ message: text, idempotencyKey: keySchema }), options, 'options');
  const { child, fields } = await childOf(tenure, given);
  if ((fields.childStatus === 'archived' ? fields.previousStatus : fields.childStatus) === 'merged')
    return { status: 'merged' };
  if (fields.childStatus !== 'merging') requireStatus(child, fields.childStatus, WAITING);
  const [state, workspace] = [savedIn(fields), await openWorkspaceOf(tenure)];
  if (state && !workspace) {
    const problem = `Session ${JSON.stringify(child.ref.id)} has files to merge. Call lease.workspace() first.`;
    throw new BatonError('INVALID_TRANSITION', problem, { session: tenure.ref.id, reason: 'no_workspace' });
  }

  // The child's log has no fence of the parent's, so the parent's own log is asked first.
  await tenure.write([{ type: 'baton.merge_requested', child: child.ref.id }]);
  await moveSubSession(child, WAITING, 'merging');
  if (state && workspace) {
    const result = await workspace.take(state, message).catch(async (error: unknown) => {
      if (!tenure.signal.aborted) await moveSubSession(child, ['merging'], 'awaiting_merge');
      throw error;
    });
    if (!result.merged) {
      await moveSubSession(child, ['merging'], 'merge_conflict', { details: { files: result.conflicts } });
      return { status: 'merge_conflict', files: result.conflicts };
    }
    await workspace.save();
  }
  await moveSubSession(child, ['merging', ...WAITING], 'merged');
  await workspace?.sweepTree(child.ref.id);
  return { status: 'merged' };
}

/** Like a merge it is safe to repeat, so neither needs a receipt for a key. */
export async function rejectChild(
  tenure: Tenure,
  given: string | { id: string },
  options: WriteOptions & { reason?: string },
): Promise<void> {
  const { reason } = validate(z.strictObject({ reason: text, idempotencyKey: keySchema }), options, 'options');
  const { child, fields } = await childOf(tenure, given);
  if (fields.childStatus === 'merge_rejected') return;
  requireStatus(child, fields.childStatus, WAITING);
  await tenure.write([{ type: 'baton.rejection_requested', child: child.ref.id }]);
  await moveSubSession(child, WAITING, 'merge_rejected', { details: { reason } });
}
