import { isDeepStrictEqual } from 'node:util';
import type { SessionEvent } from '../../model/events.js';
import { comparable, joinTags } from './fields.js';
import type { ProjectContents, ProjectFiles } from './files.js';
import { clearGoal, replaceGoal } from './goal.js';
import { completeMemory, forgetMemories, memoryId, replaceMemory } from './memory.js';
import { deletePrompt, replacePrompt } from './prompts.js';

/** One thing that an import changes. */
export interface ProjectChange {
  part: 'setting' | 'memory' | 'goal' | 'prompt';
  action: 'add' | 'change' | 'remove';
  /** The setting's name, the text of the memory or goal, or the prompt's title. */
  name: string;
  /** What differs, in a `change`. */
  fields?: { field: string; before: unknown; after: unknown }[];
}

interface Part<Current, Wanted> {
  part: ProjectChange['part'];
  current: Current[];
  wanted: Wanted[] | undefined;
  key: (item: Current | Wanted) => string;
  name: (item: Current | Wanted) => string;
  /** The item with the defaults of the fields that a file may leave out. */
  complete?: (item: Wanted) => object;
  put?: (item: Wanted, earlier?: Current) => SessionEvent;
  remove?: (item: Current) => SessionEvent;
}

const TIMES = ['createdAt', 'updatedAt'];

function differences(before: object, after: object): NonNullable<ProjectChange['fields']> {
  return Object.entries(after)
    .map(([field, value]) => ({ field, before: Reflect.get(before, field), after: value }))
    .filter((each) => !TIMES.includes(each.field) && !isDeepStrictEqual(each.before, each.after));
}

/**
 * What importing `files` would change, and the events that do it, but for the settings. What only the project has
 * stays, unless `prune` is set. A part without a file is left alone, and a time that differs is no change.
 */
export function diffProject(
  project: ProjectContents,
  files: ProjectFiles,
  prune: boolean,
): { changes: ProjectChange[]; events: SessionEvent[] } {
  const changes: ProjectChange[] = [];
  const events: SessionEvent[] = [];

  function compare<Current extends object, Wanted extends object>(rules: Part<Current, Wanted>): void {
    const { part, current, wanted, key, name, complete, put, remove } = rules;
    if (!wanted) return;
    const unmatched = new Map(current.map((item) => [key(item), item]));
    for (const item of wanted) {
      const earlier = unmatched.get(key(item));
      unmatched.delete(key(item));
      const fields = earlier && differences(earlier, complete?.(item) ?? item);
      if (fields?.length === 0) continue;
      changes.push({ part, name: name(item), ...(fields ? { action: 'change', fields } : { action: 'add' }) });
      if (put) events.push(put(item, earlier));
    }
    for (const item of prune ? unmatched.values() : []) {
      changes.push({ part, name: name(item), action: 'remove' });
      if (remove) events.push(remove(item));
    }
  }

  const listed = (settings: object): { name: string; value: unknown }[] =>
    Object.entries(settings).map(([name, value]) => ({ name, value }));
  compare({
    part: 'setting',
    current: listed(project.settings).filter(({ name }) => Object.hasOwn(files.settings ?? {}, name)),
    wanted: files.settings && listed(files.settings),
    key: ({ name }) => name,
    name: ({ name }) => name,
  });
  compare({
    part: 'memory',
    current: project.memories,
    wanted: files.memories,
    key: memoryId,
    name: ({ text }) => text,
    complete: (memory) => completeMemory(memory, ''),
    put: (memory, earlier) => replaceMemory({ createdAt: earlier?.createdAt, ...memory }),
    remove: (memory) => forgetMemories([memory]),
  });
  compare({
    part: 'goal',
    current: project.goal ? [project.goal] : [],
    wanted: files.goal === undefined ? undefined : [files.goal].filter((goal) => goal !== null),
    key: () => 'goal',
    name: ({ text }) => text,
    put: replaceGoal,
    remove: clearGoal,
  });
  compare({
    part: 'prompt',
    current: project.prompts,
    wanted: files.prompts,
    key: ({ title }) => comparable(title),
    name: ({ title }) => title,
    complete: (prompt) => ({ ...prompt, tags: joinTags(prompt.tags) }),
    put: replacePrompt,
    remove: ({ title }) => deletePrompt(title),
  });
  return { changes, events };
}
