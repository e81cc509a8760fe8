import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { checkJson, formatJson, readText, readTexts, writeText, writeTexts } from '../../util/text-files.js';
import { invalid, validate } from '../../util/validate.js';
import { type PlanParts, planCursorSchema, planStateSchema } from './plan.js';
import { parseSections } from './sections.js';

const NAMES = ['plan.md', 'state.json', 'cursor.json', 'sections.json'] as const;

/** What heads each JSON file of a plan's folder. */
export interface PlanStamp {
  sessionId: string;
  /** When each part was written, in ISO 8601. */
  updatedAt: { markdown: string; state?: string; cursor?: string };
}

const fileSchema = z.looseObject({
  version: z.literal(1, 'must be the number 1, the only version that this Baton reads'),
  session_id: z.string().nullish(),
  updated_at: z.string().nullish(),
});

const snakeCase = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function inSnakeCase(object: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [snakeCase(key), value]));
}

function parseFile<Shape extends Record<string, z.ZodType>>(
  text: string | undefined,
  path: string,
  { shape }: z.ZodObject<Shape, z.core.$strict>,
): { body: z.output<z.ZodObject<Shape>>; updatedMs: number } | undefined {
  if (text === undefined) return undefined;
  const { version: _, session_id: __, updated_at, ...fields } = checkJson(fileSchema, text, path);
  const body: Record<string, unknown> = {};
  for (const [key, schema] of Object.entries(shape)) {
    const name = snakeCase(key);
    // Other programs write null for what is unset.
    if (fields[name] != null) body[key] = validate(schema, fields[name], `${path}: ${name}`);
    delete fields[name];
  }
  const [unknown] = Object.keys(fields);
  if (unknown !== undefined) throw invalid(path, `has the unknown key ${JSON.stringify(unknown)}`);
  return { body: body as z.output<z.ZodObject<Shape>>, updatedMs: Date.parse(updated_at ?? '') };
}

/** Writes the four files together. Those of parts that the plan lacks are removed. */
export async function writePlanFolder(
  folder: string,
  plan: PlanParts,
  { sessionId, updatedAt }: PlanStamp,
): Promise<void> {
  const file = (body: object, time = updatedAt.markdown): string =>
    formatJson({ version: 1, session_id: sessionId, updated_at: time, ...inSnakeCase(body) });
  // The files say that a cursor is stale by dating it before the sections.
  const isEarlier = (updatedAt.cursor ?? updatedAt.markdown) < updatedAt.markdown;
  const nearestTime = plan.cursorStale
    ? new Date(Date.parse(updatedAt.markdown) - 1).toISOString()
    : updatedAt.markdown;
  const cursorTime = isEarlier === plan.cursorStale ? updatedAt.cursor : nearestTime;
  await writeTexts(folder, NAMES, {
    'plan.md': plan.markdown,
    'state.json': plan.state && file(planStateSchema.parse(plan.state), updatedAt.state),
    'cursor.json': plan.cursor && file(planCursorSchema.parse(plan.cursor), cursorTime),
    'sections.json': file({ sections: (await parseSections(plan.markdown)).map(inSnakeCase) }),
  });
}

export async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

/** Writes a folder, or to a path that ends in `.md`, the text alone. */
export async function writePlanFiles(path: string, plan: PlanParts, stamp: PlanStamp): Promise<void> {
  const single = /\.(md|markdown)$/i.test(path) && !(await isFolder(path));
  await (single ? writeText(path, plan.markdown) : writePlanFolder(path, plan, stamp));
}

/** Reads a plan's folder, or the older layout of one Markdown file. Sections are always derived afresh. */
export async function readPlanFiles(path: string): Promise<PlanParts> {
  const files = (await isFolder(path)) ? await readTexts(path, NAMES) : { 'plan.md': await readText(path) };
  const markdown = files['plan.md'];
  if (markdown === undefined) throw invalid(path, 'is neither a Markdown file nor a folder with a plan.md');

  const state = parseFile(files['state.json'], join(path, 'state.json'), planStateSchema);
  const cursor = parseFile(files['cursor.json'], join(path, 'cursor.json'), planCursorSchema);
  const listed = parseFile(
    files['sections.json'],
    join(path, 'sections.json'),
    z.strictObject({ sections: z.unknown() }),
  );
  const derived = (await parseSections(markdown)).map(inSnakeCase);
  const cursorStale =
    cursor !== undefined &&
    listed !== undefined &&
    (cursor.updatedMs < listed.updatedMs || !isDeepStrictEqual(listed.body.sections, derived));
  return { markdown, ...(state && { state: state.body }), ...(cursor && { cursor: cursor.body }), cursorStale };
}
