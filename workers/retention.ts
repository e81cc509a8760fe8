import { incarnationsOf } from '../src/core/log/cold.js';
import { deleteLog } from '../src/core/log/delete.js';
import { type Log, sibling, type Writer } from '../src/core/log/log.js';
import { freeze, obstacleTo } from '../src/core/upkeep/freeze.js';
import { archiveSubSession, readTree, type SessionTree } from '../src/features/delegation/tree.js';
import { readSettings } from '../src/features/projects/settings.js';
import type { RetentionPolicy } from '../src/features/projects/settings-schema.js';
import type { SessionInfo } from '../src/model/info.js';
import type { Due } from '../src/store/indexes.js';
import type { Obstacle } from '../src/store/transitions.js';
import { hasCode } from '../src/util/errors.js';
import type { Pass, RetentionAction } from './pass.js';

const AT_ONCE = 16;

interface Outcome {
  /** What stood in the action's way, if anything. */
  obstacle?: Obstacle | 'compacting' | 'changed' | 'full';
  deleted?: SessionInfo[];
}

/** Applies every project's policy. The scripts check each session again, so the indexes only say where to look. */
export async function retain(pass: Pass, dryRun: boolean): Promise<void> {
  for await (const ref of pass.runtime.store.indexes.projects()) {
    if (pass.stopped) return;
    // A policy that awaits a restore may have been lifted since, so it applies in no partition.
    if ((await pass.withoutUnready([{ ref }])).length === 0) continue;
    const { retention } = await readSettings({ runtime: pass.runtime, ref });
    await retainProject(pass, { tenant: ref.tenant, project: ref.id }, retention, dryRun);
  }
}

async function retainProject(
  pass: Pass,
  heading: { tenant: string; project: string },
  policy: RetentionPolicy,
  dryRun: boolean,
): Promise<void> {
  const { store } = pass.runtime;
  const {
    coldAfterMs,
    deleteAfterMs,
    archiveSubSessionsAfterMs = Infinity,
    maxFinishedSubSessions = Infinity,
  } = policy;
  const now = await store.indexes.now();
  const deleted = new Set<string>();

  const apply = async (
    action: RetentionAction['action'],
    due: Due[],
    act: (log: Log<Writer>) => Promise<Outcome>,
  ): Promise<void> =>
    pass.each(
      'retention',
      await pass.withoutUnready(due.filter(({ ref }) => !deleted.has(ref.id))),
      AT_ONCE,
      async (log, { ref, entry }) => {
        const { obstacle, deleted: members = [] } = await act(log).catch((error: unknown): Outcome => {
          if (!hasCode(error, 'NOT_FOUND', 'INVALID_TRANSITION')) throw error;
          return { obstacle: error.code === 'NOT_FOUND' ? 'gone' : 'changed' };
        });
        if (obstacle === 'gone' && !dryRun) await store.run('reap', ref, { entries: [entry] }, { housekeeping: true });
        if (obstacle !== undefined) return;
        for (const { id } of members) deleted.add(id);
        const pendingInput = members.filter((member) => member.pendingInput).map(({ id }) => id);
        pass.report.retention.push({
          action,
          ...heading,
          session: ref.id,
          ...(pendingInput.length > 0 && { pendingInput }),
        });
      },
    );

  if (deleteAfterMs !== undefined) {
    const idleBefore = now - deleteAfterMs;
    for (const index of ['cold', 'idle'] as const) {
      for await (const due of store.indexes.due({ index, ...heading }, idleBefore)) {
        await apply('delete', due, (log) => deleteTree(log, idleBefore, dryRun));
      }
    }
  }
  if (Number.isFinite(Math.min(archiveSubSessionsAfterMs, maxFinishedSubSessions))) {
    const finished: Due[] = [];
    for await (const due of store.indexes.due({ index: 'finished', ...heading }, now)) {
      finished.push(...due.filter(({ ref }) => !deleted.has(ref.id)));
    }
    const surplus = finished.length - maxFinishedSubSessions;
    const due = finished
      .sort((a, b) => a.at - b.at)
      .filter(({ at }, position) => position < surplus || at <= now - archiveSubSessionsAfterMs);
    await apply('archive', due, (log) => archiveFinished(log, dryRun));
  }
  if (coldAfterMs !== undefined) {
    for await (const due of store.indexes.due({ index: 'idle', ...heading }, now - coldAfterMs)) {
      await apply('cold', due, async (log) => ({ obstacle: await freeze(log, now - coldAfterMs, { dryRun }) }));
    }
  }
}

/** Checks every member first, since the script would thaw a whole cold tree only to find that one must stay. */
async function deleteTree(log: Log, idleBefore: number, dryRun: boolean): Promise<Outcome> {
  const inRedis = async (member: Log): Promise<Obstacle | undefined> => {
    const obstacle = await obstacleTo(member, idleBefore, { dryRun: true });
    // A cold session passed these checks when it went cold, and has not changed since.
    return obstacle === 'gone' ? undefined : obstacle;
  };
  // The root alone first, which spares reading the snapshots of a tree that waits for it.
  const ofRoot = await inRedis(log);
  if (ofRoot) return { obstacle: ofRoot };
  const tree = await readTree(log);
  const { lineage } = tree.info;
  if (lineage) {
    const [own = '', parent] = await incarnationsOf(log.runtime.store, [log.ref, sibling(log, lineage.parent).ref]);
    // A restore may have found it without its parent. Then it is a tree of its own.
    if (parent !== undefined && parent < own) return { obstacle: 'sub_session' };
  }
  const membersOf = (node: SessionTree): SessionInfo[] => [node.info, ...node.children.flatMap(membersOf)];
  const members = membersOf(tree);
  if (members.some(({ updatedAt }) => Date.parse(updatedAt) > idleBefore)) return { obstacle: 'not_idle' };
  for (const { id } of members.slice(1).filter(({ cold }) => !cold)) {
    const obstacle = await inRedis(sibling(log, id));
    if (obstacle) return { obstacle };
  }
  return { obstacle: dryRun ? undefined : await deleteLog(log, { idleBefore }), deleted: members };
}

async function archiveFinished(log: Log<Writer>, dryRun: boolean): Promise<Outcome> {
  try {
    if (!dryRun) await archiveSubSession(log);
    return {};
  } catch (error) {
    // This adds an event and makes no room, so it can wait until there is some.
    if (hasCode(error, 'STORE_FULL')) return { obstacle: 'full' };
    throw error;
  }
}
