import { z } from 'zod';
import { nameSchema } from './names.js';

function requireDistinctIds(items: { id: string }[], context: z.RefinementCtx): void {
  const seen = new Set<string>();
  items.forEach(({ id }, index) => {
    if (seen.has(id)) context.addIssue({ code: 'custom', path: [index, 'id'], message: `${id} is used twice` });
    seen.add(id);
  });
}

/** A cycle of dependencies, from a task back to itself. Iterative, since a chain may outgrow the call stack. */
function findCycle(dependencies: Map<string, string[]>): string[] | undefined {
  const cleared = new Set<string>();
  const onPath = new Set<string>();
  const stack = [{ id: '', rest: [...dependencies.keys()].values() }];
  for (let top = stack.at(-1); top; top = stack.at(-1)) {
    const id = top.rest.next().value;
    if (id === undefined) {
      cleared.add(top.id);
      onPath.delete(top.id);
      stack.pop();
    } else if (onPath.has(id)) {
      const path = [...onPath];
      return [...path.slice(path.indexOf(id)), id];
    } else if (!cleared.has(id)) {
      onPath.add(id);
      stack.push({ id, rest: (dependencies.get(id) ?? []).values() });
    }
  }
  return undefined;
}

function requireSoundDependencies(tasks: Task[], context: z.RefinementCtx): void {
  const dependencies = new Map(tasks.map(({ id, dependsOn = [] }) => [id, dependsOn]));
  tasks.forEach(({ dependsOn = [] }, index) => {
    const missing = dependsOn.find((id) => !dependencies.has(id));
    if (missing === undefined) return;
    context.addIssue({ code: 'custom', path: [index, 'dependsOn'], message: `no task has the id ${missing}` });
  });
  const cycle = findCycle(dependencies);
  if (cycle) context.addIssue({ code: 'custom', message: `the dependencies form a cycle: ${cycle.join(' -> ')}` });
}

const todoSchema = z.looseObject({
  id: nameSchema,
  content: z.string().min(1),
  status: z.enum(['pending', 'in_progress', 'completed', 'cancelled']),
});

const taskSchema = z.looseObject({
  id: nameSchema,
  title: z.string().min(1),
  description: z.string().optional(),
  status: z.enum(['pending', 'in_progress', 'blocked', 'completed', 'failed', 'cancelled']),
  dependsOn: z.array(nameSchema).optional(),
});

const queuedPromptSchema = z.looseObject({
  content: z.union([z.string().min(1), z.array(z.looseObject({ type: z.string() }))]),
});

const directedChildSchema = z.looseObject({
  id: nameSchema,
  status: z.string().min(1),
  task: z.string().optional(),
  result: z.unknown().optional(),
});

/** The named values that have a shape. Each is written whole, and fields of the user's own pass through. */
export const VALUE_SCHEMAS = {
  todos: z.array(todoSchema).superRefine(requireDistinctIds),
  tasks: z.array(taskSchema).superRefine(requireDistinctIds).superRefine(requireSoundDependencies),
  queue: z.array(queuedPromptSchema),
  director: z.looseObject({ children: z.array(directedChildSchema).superRefine(requireDistinctIds) }),
};

/** A line of an agent's checklist. */
export type Todo = z.infer<typeof todoSchema>;
/** A piece of work. Those that it depends on must be in the same list, and form no cycle. */
export type Task = z.infer<typeof taskSchema>;
/** A prompt that has not run yet. */
export type QueuedPrompt = z.infer<typeof queuedPromptSchema>;
/** A directing agent's own view of its children. */
export type DirectorState = z.infer<typeof VALUE_SCHEMAS.director>;

/** The type of each named value that has a shape. */
export interface TypedValues {
  todos: Todo[];
  tasks: Task[];
  queue: QueuedPrompt[];
  director: DirectorState;
}
