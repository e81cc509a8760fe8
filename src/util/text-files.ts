import { randomUUID } from 'node:crypto';
import { mkdir, open, readFile, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { decodeText } from './decode.js';
import { BatonError, messageOf, tooLarge } from './errors.js';
import { invalid, validate } from './validate.js';

/** Texts by file name. A file that is absent, or is to be removed, has none. */
export type TextFiles<Name extends string> = { [Each in Name]?: string };

const JOURNAL = '.baton-writing.json';
const MAX_FILE_BYTES = 256 * 1024 * 1024;
const journalSchema = z.record(z.string(), z.string());

async function onPath<Result>(verb: string, path: string, action: () => Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof BatonError) throw error;
    throw new BatonError('INVALID_INPUT', `Cannot ${verb} ${path}: ${messageOf(error)}`, { path, cause: error });
  }
}

/** A file's text, or undefined when there is no such file. */
export function readText(path: string): Promise<string | undefined> {
  return onPath('read', path, async () => {
    const status = await stat(path).catch((error) => {
      if (error.code !== 'ENOENT') throw error;
    });
    if (!status) return undefined;
    if (status.size > MAX_FILE_BYTES) throw tooLarge(`The size of ${path}`, status.size, MAX_FILE_BYTES, 'Shorten it.');
    return decodeText(await readFile(path), path);
  });
}

export function parseJson(text: string, path: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(path, `is not JSON (${messageOf(error)})`);
  }
}

/** Parses and checks a file's JSON. An error names the file, and then the field. */
export function checkJson<Schema extends z.ZodType>(schema: Schema, text: string, path: string): z.output<Schema> {
  return validate(schema, parseJson(text, path), path, (file, field) =>
    field ? `${file}: ${field.replace(/^\./, '')}` : file,
  );
}

export function formatJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

async function sync(path: string, text?: string): Promise<void> {
  const handle = await open(path, text === undefined ? 'r' : 'wx');
  try {
    if (text !== undefined) await handle.writeFile(text);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Replaces a file whole or not at all. */
export function writeText(path: string, text: string): Promise<void> {
  return onPath('write', path, async () => {
    const folder = dirname(path);
    const temporary = join(folder, `.baton-${randomUUID()}.tmp`);
    await mkdir(folder, { recursive: true });
    try {
      await sync(temporary, text);
      await rename(temporary, path);
    } finally {
      await rm(temporary, { force: true });
    }
    if (process.platform !== 'win32') await sync(folder);
  });
}

/**
 * Replaces the named files of a folder together, and leaves its other files alone. The new texts go into a journal
 * first, which `readTexts` prefers. All old files go before a new one comes, and the first name comes last, so after
 * a crash other programs may find files missing, but never old beside new.
 */
export async function writeTexts<Name extends string>(
  folder: string,
  names: readonly Name[],
  files: TextFiles<Name>,
): Promise<void> {
  const remove = (name: string): Promise<void> =>
    onPath('write', folder, () => rm(join(folder, name), { force: true }));
  await writeText(join(folder, JOURNAL), JSON.stringify(files));
  for (const name of names) await remove(name);
  for (const name of names.toReversed()) {
    const text = files[name];
    if (text !== undefined) await writeText(join(folder, name), text);
  }
  await remove(JOURNAL);
}

export async function readTexts<Name extends string>(folder: string, names: readonly Name[]): Promise<TextFiles<Name>> {
  const path = join(folder, JOURNAL);
  const text = await readText(path);
  const journal = text === undefined ? undefined : checkJson(journalSchema, text, path);
  const files: TextFiles<Name> = {};
  for (const name of names) files[name] = journal ? journal[name] : await readText(join(folder, name));
  return files;
}
