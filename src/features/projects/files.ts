import { join } from 'node:path';
import { z } from 'zod';
import { checkJson, formatJson, parseJson, readTexts, writeTexts } from '../../util/text-files.js';
import { invalid, validate } from '../../util/validate.js';
import { comparable } from './fields.js';
import { type Goal, type StoredGoal, storedGoalSchema } from './goal.js';
import { type Memory, memoryId, type StoredMemory, storedMemorySchema } from './memory.js';
import { type Prompt, type StoredPrompt, storedPromptSchema } from './prompts.js';

const NAMES = ['settings.json', 'memory.jsonl', 'goal.json', 'prompts.json'] as const;

/** All that a project has. */
export interface ProjectContents {
  settings: Record<string, unknown>;
  memories: Memory[];
  goal?: Goal;
  prompts: Prompt[];
}

/** What a folder says. A part whose file is missing is undefined, and a goal of null is none. */
export interface ProjectFiles {
  settings?: Record<string, unknown>;
  memories?: StoredMemory[];
  goal?: StoredGoal | null;
  prompts?: StoredPrompt[];
}

/** Equal contents make equal bytes, and a new memory is one more line, so the folder diffs and merges well. */
export function writeProjectFolder(
  folder: string,
  { settings, memories, goal, prompts }: ProjectContents,
): Promise<void> {
  const lines = memories
    .toSorted((one, other) => Date.parse(one.createdAt) - Date.parse(other.createdAt) || (one.id < other.id ? -1 : 1))
    .map((memory) => `${JSON.stringify({ ...memory, id: undefined })}\n`);
  return writeTexts(folder, NAMES, {
    'settings.json': formatJson(Object.fromEntries(Object.entries(settings).sort(([a], [b]) => (a < b ? -1 : 1)))),
    'memory.jsonl': lines.join(''),
    'goal.json': formatJson(goal ? { ...goal, totals: undefined } : null),
    'prompts.json': formatJson(prompts),
  });
}

function parseMemories(text: string, path: string): StoredMemory[] {
  const lineOf = new Map<string, number>();
  return text.split(/\r\n|\n|\r/).flatMap((line, index) => {
    if (line.trim() === '') return [];
    const place = `${path}:${index + 1}`;
    const memory = validate(storedMemorySchema, parseJson(line, place), place);
    const earlier = lineOf.get(memoryId(memory));
    if (earlier) throw invalid(place, `repeats the memory on line ${earlier}. Keep one of them.`);
    lineOf.set(memoryId(memory), index + 1);
    return [memory];
  });
}

const promptsSchema = z
  .array(storedPromptSchema)
  .refine(
    (all) => new Set(all.map(({ title }) => comparable(title))).size === all.length,
    'two prompts have one title',
  );

export async function readProjectFolder(folder: string): Promise<ProjectFiles> {
  const files = await readTexts(folder, NAMES);
  if (NAMES.every((name) => files[name] === undefined)) throw invalid(folder, `has none of ${NAMES.join(', ')}`);
  const json = <Schema extends z.ZodType>(
    name: (typeof NAMES)[number],
    schema: Schema,
  ): z.output<Schema> | undefined => {
    const [text, path] = [files[name], join(folder, name)];
    return text === undefined ? undefined : checkJson(schema, text, path);
  };
  const memories = files['memory.jsonl'];
  return {
    settings: json('settings.json', z.record(z.string(), z.unknown())),
    memories: memories === undefined ? undefined : parseMemories(memories, join(folder, 'memory.jsonl')),
    goal: json('goal.json', storedGoalSchema.nullable()),
    prompts: json('prompts.json', promptsSchema),
  };
}
