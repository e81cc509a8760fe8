import type { Actor } from './actor.js';
import type { Lineage, Question, SessionInfo, Status, SubSessionStatus, Summary } from './info.js';

/** Fields of a session's record as Redis holds them. An absent number is zero. */
export type Fields = Partial<Record<string, string>>;

/** What `infoOf` reads. */
export const INFO_FIELDS: readonly string[] = `
  id tenant project incarnation draftUntil metadata createdAt updatedAt lastSeq archivedSeq ownerVersion holder
  leaseUntil pool wake failure lockUntil inputSeq ackedSeq actor previousActors hold run runsEnded runsFailed
  questionText questionUntil state lineage childStatus openChildren broadcastChildren title model provider startedAt
  endedAt tokenTotal iterationCount toolCallCount toolErrorCount toolBreakdown fileChangeCount compactionCount outcome
`
  .trim()
  .split(/\s+/);

export const numberOf = (field: string | undefined): number => Number(field ?? 0);
export const isoOf = (ms: number | string | undefined): string => new Date(Number(ms ?? 0)).toISOString();

export function jsonOf<Value>(field: string | undefined): Value | undefined {
  return field ? (JSON.parse(field) as Value) : undefined;
}

/** The session as of `now`, by Redis's clock. Deadlines that have passed count, whether or not a script has run. */
export function infoOf(fields: Fields, now: number, cold: boolean): SessionInfo {
  const holder = numberOf(fields.leaseUntil) > now ? (fields.holder ?? null) : null;
  const question = questionOf(fields, now);
  const lineage = jsonOf<Lineage>(fields.lineage);
  return {
    id: fields.id ?? '',
    tenant: fields.tenant ?? '',
    project: fields.project ?? '',
    status: statusOf(fields, now, holder, question),
    ownerVersion: numberOf(fields.ownerVersion),
    holder,
    pool: fields.pool ?? null,
    currentActor: jsonOf<Actor>(fields.actor) ?? null,
    previousActors: JSON.parse(`[${fields.previousActors ?? ''}]`) as Actor[],
    lastSeq: numberOf(fields.lastSeq),
    archivedSeq: numberOf(fields.archivedSeq),
    pendingInput: numberOf(fields.inputSeq) > numberOf(fields.ackedSeq),
    createdAt: isoOf(fields.createdAt),
    updatedAt: isoOf(fields.updatedAt),
    metadata: jsonOf(fields.metadata) ?? {},
    cold,
    held: fields.hold !== undefined,
    summary: summaryOf(fields),
    ...(question && { question }),
    ...(fields.state !== undefined && { state: fields.state }),
    ...(lineage && { lineage: { ...lineage, status: fields.childStatus as SubSessionStatus } }),
  };
}

function questionOf(fields: Fields, now: number): Question | undefined {
  const question = jsonOf<Question>(fields.questionText);
  if (!question || !fields.questionUntil) return question;
  return numberOf(fields.questionUntil) > now ? { ...question, deadline: isoOf(fields.questionUntil) } : undefined;
}

function statusOf(fields: Fields, now: number, holder: string | null, question: Question | undefined): Status {
  const { childStatus } = fields;
  if (numberOf(fields.lockUntil) > now) return 'locked';
  if (fields.broadcastChildren || childStatus === 'awaiting_merge' || childStatus === 'merging')
    return 'awaiting_merge';
  if (childStatus === 'archived') return 'archived';
  const ownerLeft = fields.wake !== undefined || (fields.holder !== undefined && holder === null);
  if ((fields.run && !ownerLeft) || fields.openChildren) return 'active';
  if (question) return 'awaiting_hitl';
  const everyRunFailed = fields.runsFailed !== undefined && fields.runsFailed === fields.runsEnded;
  return fields.failure || everyRunFailed || childStatus === 'failed' || fields.state === 'failed' ? 'failed' : 'idle';
}

function summaryOf(fields: Fields): Summary {
  const tools = Object.entries(jsonOf<Record<string, number>>(fields.toolBreakdown) ?? {});
  // An event's own time is stored as a string, and Redis's as a number.
  const endedAt = jsonOf<string | number>(fields.endedAt);
  return {
    title: jsonOf(fields.title) ?? '',
    ...(fields.model && { model: jsonOf(fields.model) }),
    ...(fields.provider && { provider: jsonOf(fields.provider) }),
    startedAt: jsonOf(fields.startedAt) ?? isoOf(fields.createdAt),
    ...(endedAt !== undefined && { endedAt: typeof endedAt === 'number' ? isoOf(endedAt) : endedAt }),
    tokenTotal: numberOf(fields.tokenTotal),
    iterationCount: numberOf(fields.iterationCount),
    toolCallCount: numberOf(fields.toolCallCount),
    toolErrorCount: numberOf(fields.toolErrorCount),
    toolBreakdown: Object.fromEntries(tools.sort().map(([name, calls]) => [JSON.parse(name) as string, calls])),
    fileChangeCount: numberOf(fields.fileChangeCount),
    compactionCount: numberOf(fields.compactionCount),
    ...(fields.outcome && { outcome: fields.outcome as Summary['outcome'] }),
  };
}
