import type { ChannelVersions } from '@langchain/langgraph-checkpoint';
import { BatonError } from '../../index.js';
import type { Change } from '../shared/mirror.js';
import type { CheckpointEntry, Packed } from './entries.js';
import type { Logged } from './logged.js';
import type { Dumped } from './packer.js';
import { keyOf, markerOf, type Thread } from './thread.js';

/** A checkpoint, serialised. */
export interface Draft {
  session: string;
  ns: string;
  id: string;
  parent: string | undefined;
  versions: ChannelVersions;
  /** The channels that have a new version. One that has been emptied has no value. */
  changed: Map<string, Dumped | undefined>;
  metadata: Dumped;
  rest: Dumped;
  logged: Logged | undefined;
}

/** The batch that stores a checkpoint. */
export async function checkpointChange(thread: Thread, draft: Draft): Promise<Change> {
  const { ns, id, versions, changed } = draft;
  const latest = await thread.latestId(ns);
  assertNotOvertaken(thread, draft, latest);
  const parent = await thread.find(ns, draft.parent);
  await thread.recall(parent);
  // An earlier copy of this checkpoint has writes that this one must find too.
  await thread.find(ns, id);

  const kept: [string, number][] = [];
  for (const [channel, version] of Object.entries(versions)) {
    if (changed.has(channel)) continue;
    const has = (entry: CheckpointEntry): boolean => entry.ns === ns && entry.versions[channel] === version;
    // A copy of a checkpoint stands beside the original, so its values are not its parent's.
    const source = parent && has(parent) ? parent : (await thread.all()).find(has);
    if (source && Object.hasOwn(source.values, channel)) kept.push([channel, source.n]);
    else if (source && Object.hasOwn(source.kept, channel)) kept.push([channel, source.kept[channel] as number]);
  }

  const packer = thread.packer(draft.logged);
  const values = [...changed].flatMap(([channel, value]): [string, Packed][] =>
    value
      ? [[channel, ns === '' && channel === '__start__' ? packer.packInput(value) : packer.pack(value, channel)]]
      : [],
  );
  packer.add({
    type: 'langgraph.checkpoint',
    ns,
    id,
    parent: draft.parent,
    latest: latest !== undefined && latest > id ? latest : undefined,
    since: thread.firstWrite(ns, id),
    versions,
    values: Object.fromEntries(values),
    kept: Object.fromEntries(kept),
    metadata: packer.pack(draft.metadata),
    rest: packer.pack(draft.rest),
  });
  return { events: packer.entries, values: ns !== '' && latest === undefined ? { [markerOf(ns)]: true } : undefined };
}

/** A fork from a checkpoint that was asked for by id is meant. One from what was the latest would hide a turn. */
function assertNotOvertaken(thread: Thread, { session, ns, parent }: Draft, latest: string | undefined): void {
  if (latest === parent || !thread.tips.has(keyOf(ns, parent)) || thread.own.has(keyOf(ns, latest))) return;
  const message = `Another host has moved thread ${JSON.stringify(session)} on since this run loaded it. Run it again, and take a lease first so that runs wait for each other.`;
  throw new BatonError('SEQ_CONFLICT', message, { session, reason: 'overtaken' });
}
