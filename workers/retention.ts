import { deleteLog } from '../src/core/log/delete.js';
import type { Log, Writer } from '../src/core/log/log.js';
import { freeze } from '../src/core/upkeep/freeze.js';
import { archiveSubSession, readTree, type SessionTree } from '../src/features/delegation/tree.js';
import { readSettings } from '../src/features/projects/settings.js';
import type { RetentionPolicy } from '../src/features/projects/settings-schema.js';
import type { SessionInfo } from '../src/model/info.js';
import type { Due } from '../src/store/indexes.js';
import type { Obstacle } from '../src/store/transitions.js';
import { hasCode } from '../src/util/errors.js';
import type { Pass, RetentionAction } from './pass.js';

const AT_ONCE = 16;

/** Applies every project's policy. The scripts check each session again, so the indexes only say where to look. */
export async function retain(pass: Pass, dryRun: boolean): Promise<void> {
  const { runtime } = pass;
  for await (const ref of runtime.store.indexes.projects()) {
    const { retention } = await readSettings({ runtime, ref });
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

  /** `act` resolves what stood in its way, if anything. */
  const apply = (
    action: RetentionAction['action'],
    due: Due[],
    act: (log: Log<Writer>) => Promise<Obstacle | 'compacting' | undefined>,
  ): Promise<void> =>
    pass.each(
      'retention',
      due.filter(({ ref }) => !deleted.has(ref.id)),
      AT_ONCE,
      async (log, { ref, entry }) => {
        const obstacle = await act(log).catch((error: unknown) => {
          if (!hasCode(error, 'NOT_FOUND', 'INVALID_TRANSITION')) throw error;
          return error.code === 'NOT_FOUND' ? 'gone' : 'changed';
        });
        if (obstacle === 'gone') await store.run('reap', ref, { entry }, { housekeeping: true });
        if (obstacle !== undefined) return;
        if (action === 'delete') deleted.add(ref.id);
        pass.report.retention.push({ action, ...heading, session: ref.id });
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
    for await (const due of store.indexes.due({ index: 'finished', ...heading }, now)) finished.push(...due);
    const surplus = finished.length - maxFinishedSubSessions;
    const due = finished
      .sort((a, b) => a.at - b.at)
      .filter(({ at }, position) => position < surplus || at <= now - archiveSubSessionsAfterMs);
    await apply('archive', due, async (log) => {
      if (!dryRun) await archiveSubSession(log);
      return undefined;
    });
  }
  if (coldAfterMs !== undefined) {
    for await (const due of store.indexes.due({ index: 'idle', ...heading }, now - coldAfterMs)) {
      await apply('cold', due, (log) => freeze(log, now - coldAfterMs, dryRun));
    }
  }
}

/** Looks before it asks the script, which would thaw a whole cold tree only to find one member too young. */
async function deleteTree(log: Log, idleBefore: number, dryRun: boolean): Promise<Obstacle | undefined> {
  const tree = await readTree(log);
  if (tree.info.lineage) return 'sub_session';
  const members = (node: SessionTree): SessionInfo[] => [node.info, ...node.children.flatMap(members)];
  const infos = members(tree);
  if (infos.some(({ updatedAt, held }) => held || Date.parse(updatedAt) > idleBefore)) return 'not_idle';
  // A cold session passed the script's checks when it went cold, and has not changed since.
  if (dryRun && infos.every(({ cold }) => cold)) return undefined;
  return deleteLog(log, { idleBefore, dryRun });
}
