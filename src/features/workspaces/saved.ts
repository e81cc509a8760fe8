import { readFields, tryReadFields } from '../../core/log/info.js';
import type { Log } from '../../core/log/log.js';
import { sibling } from '../../core/log/log.js';
import type { SessionFields } from '../../model/fields.js';
import type { WorkspaceState } from './git/state.js';

/** The value that names a session's saved work. Only what it names counts, and only the owner can write it. */
export const WORKSPACE = 'baton.workspace';
const FIELD = `value:${WORKSPACE}` as const;

export type Saved = WorkspaceState & { keepOnFailure?: boolean };

export const STANDING_FIELDS = [
  FIELD,
  'incarnation',
  'project',
  'state',
  'lifecycle',
  'lineage',
  'childStatus',
  'previousStatus',
] as const;
export type Standing = SessionFields<(typeof STANDING_FIELDS)[number]>;

export function savedIn(fields: Standing): Saved | undefined {
  return fields[FIELD] as Saved | undefined;
}

/**
 * Whether the session has ended for good, so that its saved work may go. Nothing here can be undone, which is why
 * any host may act on it without a lease. An archived sub-session counts as what it was, since it can be restored.
 */
export async function hasEnded(log: Log, fields: Standing): Promise<boolean> {
  const lineage = fields.lineage;
  const status = fields.childStatus === 'archived' ? fields.previousStatus : fields.childStatus;
  if ((lineage ? status : fields.state) === 'failed') return !savedIn(fields)?.keepOnFailure;
  if (!lineage) return isFinal(fields);
  if (status === 'merged') return true;
  if (status === 'pending' || status === 'active') return false;
  // Its parent may still want its files, until the whole tree is over.
  const root = sibling(log, lineage.root);
  const reading = await tryReadFields(root, STANDING_FIELDS);
  return reading !== undefined && hasEnded(root, reading.fields);
}

function isFinal({ lifecycle, state = '' }: Standing): boolean {
  return lifecycle?.states[state]?.length === 0;
}

export async function readSaved(log: Log): Promise<WorkspaceState | undefined> {
  const fields = await readFields(log, STANDING_FIELDS);
  const saved = savedIn(fields);
  if (!saved || (await hasEnded(log, fields))) return undefined;
  const { keepOnFailure: _, ...state } = saved;
  return state;
}

/** The saved work of the nearest ancestor that has any. */
export async function inheritedState(
  log: Log,
  { lineage }: SessionFields<'lineage'>,
): Promise<WorkspaceState | undefined> {
  if (!lineage) return undefined;
  const parent = sibling(log, lineage.parent);
  return (await readSaved(parent)) ?? inheritedState(parent, await readFields(parent, ['lineage']));
}
