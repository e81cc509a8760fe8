import { readFields, tryReadFields } from '../../core/log/info.js';
import type { Log, Writer } from '../../core/log/log.js';
import { sibling } from '../../core/log/log.js';
import { writeFrom } from '../../core/log/write.js';
import { type WriteOptions, writeSchema } from '../../core/options.js';
import { INFO_FIELDS, infoOf } from '../../model/describe.js';
import { fieldIs } from '../../model/fields.js';
import type { SessionInfo, SubSessionStatus } from '../../model/info.js';
import { unescapeName } from '../../model/names.js';
import type { Report } from '../../model/report.js';
import { notFound } from '../../store/refusals.js';
import { BatonError, hasCode } from '../../util/errors.js';
import { validate } from '../../util/validate.js';

/** A session with its descendants, in the order of their spawning. */
export interface SessionTree {
  info: SessionInfo;
  report?: Report;
  children: SessionTree[];
}

const ARCHIVABLE: SubSessionStatus[] = ['idle', 'failed', 'merged', 'merge_conflict', 'merge_rejected'];

async function tryReadTree(log: Log): Promise<SessionTree | undefined> {
  const reading = await tryReadFields(log, [...INFO_FIELDS, 'children', 'report']);
  if (!reading) return undefined;
  const { fields, now, cold } = reading;
  const names = fields.children;
  const children = await Promise.all(
    names.map((name) => tryReadTree(sibling(log, `${log.ref.id}~${unescapeName(name)}`))),
  );
  const report = fields.report;
  return {
    info: infoOf(fields, now, cold),
    ...(report && { report }),
    children: children.filter((child) => child !== undefined),
  };
}

export async function readTree(log: Log): Promise<SessionTree> {
  const tree = await tryReadTree(log);
  if (!tree) throw notFound(log.ref.id);
  return tree;
}

export function requireStatus(
  log: Log,
  status: string | undefined,
  legal: SubSessionStatus[],
): asserts status is SubSessionStatus {
  if (legal.some((each) => each === status)) return;
  const session = log.ref.id;
  const problem =
    status === undefined
      ? 'has no parent, and that can only be done to a sub-session'
      : `is ${status}, and for that it must be ${new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(legal)}`;
  const message = `Session ${JSON.stringify(session)} ${problem}.`;
  throw new BatonError('INVALID_TRANSITION', message, { session, legal });
}

/**
 * Moves a sub-session from one of the statuses `from` to another, by default the one before, and does nothing when it
 * is there already. The script that writes the change checks that the status is still the one that was read.
 */
export async function moveSubSession(
  log: Log<Writer>,
  from: SubSessionStatus[],
  to: SubSessionStatus | undefined,
  { details, idempotencyKey }: WriteOptions & { details?: unknown } = {},
): Promise<void> {
  const { childStatus: current, previousStatus } = await readFields(log, ['childStatus', 'previousStatus']);
  if (to === undefined ? from.some((status) => status === previousStatus) : current === to) return;
  requireStatus(log, current, from);
  const event = { type: 'baton.sub_session_status', status: to ?? previousStatus, previous: current, details };
  const options = {
    expect: [fieldIs('childStatus', current)],
    idempotencyKey: idempotencyKey && `${to} ${idempotencyKey}`,
  };
  await writeFrom(log, [event], options).catch((error: unknown) => {
    if (!hasCode(error, 'INVALID_TRANSITION')) throw error;
    return moveSubSession(log, from, to, { details, idempotencyKey });
  });
}

export async function archiveSubSession(log: Log<Writer>, options: WriteOptions = {}): Promise<void> {
  return moveSubSession(log, ARCHIVABLE, 'archived', validate(writeSchema, options, 'options'));
}

export async function restoreSubSession(log: Log<Writer>, options: WriteOptions): Promise<void> {
  return moveSubSession(log, ['archived'], undefined, validate(writeSchema, options, 'options'));
}
