import { readdir, stat } from 'node:fs/promises';
import { basename, join, relative, resolve } from 'node:path';
import { openTranscript, type Transcript, type TranscriptOptions } from '../transcript/import/index.js';
import { BatonError, hasCode } from '../util/errors.js';

/** A transcript file, and the id that its session gets by default. */
export interface Source {
  file: string;
  id: string;
  /** It was found in a folder, where other files may lie too. */
  found: boolean;
}

const EXTENSION = /\.(jsonl|ndjson|json)$/i;

/** In a fixed order, without hidden files and without following links to folders. */
async function* filesUnder(folder: string): AsyncGenerator<string> {
  const entries = await readdir(folder, { withFileTypes: true });
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith('.')) continue;
    if (entry.isDirectory()) yield* filesUnder(join(folder, entry.name));
    else if (EXTENSION.test(entry.name)) yield join(folder, entry.name);
  }
}

/** An id is the file's name, or its path within the folder, without the extension. Namesakes keep their whole paths. */
export async function findSources(paths: string[]): Promise<Source[]> {
  const sources = new Map<string, Source>();
  const add = (file: string, name: string, found: boolean): void => {
    sources.set(resolve(file), { file, id: name.replace(EXTENSION, '') || name, found });
  };
  for (const path of paths) {
    // Whoever opens a path that is no folder says what is wrong with it.
    if (!(await stat(path).catch(() => undefined))?.isDirectory()) add(path, basename(path), false);
    else for await (const file of filesUnder(path)) add(file, relative(path, file), true);
  }
  if (sources.size === 0) throw noTranscriptIn(paths);
  const uses = new Map<string, number>();
  for (const { id } of sources.values()) uses.set(id, (uses.get(id) ?? 0) + 1);
  return [...sources.values()].map((source) => (uses.get(source.id) === 1 ? source : { ...source, id: source.file }));
}

/** Undefined for a file that only lay in a folder, and is empty or something else. */
export function openSource({ file, found }: Source, options: TranscriptOptions): Promise<Transcript | undefined> {
  return openTranscript(file, options).catch((error: unknown) => {
    if (found && hasCode(error, 'INVALID_INPUT') && error.reason === 'not_a_transcript') return undefined;
    throw error;
  });
}

export function noTranscriptIn(paths: string[]): BatonError {
  return new BatonError('NOT_FOUND', `There is no transcript in ${paths.join(', ')}.`);
}
