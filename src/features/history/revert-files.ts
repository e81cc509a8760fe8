import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import { lstat, mkdir, open, readFile, realpath, rename, rm, stat } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import type { FileChange } from '../../model/events.js';
import { BatonError, messageOf } from '../../util/errors.js';

export interface RevertOptions {
  /** Report what would happen, and change nothing. */
  dryRun?: boolean;
  /** Also overwrite files that have changed since their snapshot. It never reaches outside the folder. */
  force?: boolean;
}

export interface RevertResult {
  /** The paths that are now as they were before the first change, newest change first. */
  reverted: string[];
  errors: { path: string; reason: string }[];
}

/** A file's text, `null` where there is no file, and `undefined` where the snapshot does not say. */
type State = string | null | undefined;

const stateBefore = (change: FileChange): State => (change.action === 'created' ? null : (change.before ?? undefined));
const stateAfter = (change: FileChange): State => (change.action === 'deleted' ? null : (change.after ?? undefined));

function refusal(reason: string): BatonError {
  return new BatonError('WORKSPACE_FAILED', reason);
}

function statIfPresent(path: string): Promise<Stats | undefined> {
  return lstat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT' && error.code !== 'ENOTDIR') throw error;
    return undefined;
  });
}

/** Resolves the links of a path whose end may not exist yet. A link that leads nowhere fails. */
async function resolveLinks(path: string): Promise<string> {
  if (await statIfPresent(path)) return realpath(path);
  return join(await resolveLinks(dirname(path)), basename(path));
}

async function locate(root: string, change: FileChange): Promise<string> {
  const given = resolve(root, change.path);
  const path = await resolveLinks(given);
  const way = relative(root, path);
  if (way === '' || way.split(sep)[0] === '..' || isAbsolute(way)) throw refusal('it is outside the folder');
  if (change.action !== 'modified' && (await statIfPresent(given))?.isSymbolicLink()) {
    throw refusal('it is now a symbolic link');
  }
  return path;
}

async function holds(path: string, file: Stats | undefined, state: State): Promise<boolean> {
  if (!file || typeof state !== 'string') return !file && state === null;
  return file.size === Buffer.byteLength(state) && (await readFile(path)).equals(Buffer.from(state));
}

/** By renaming, so that a crash leaves no half file and a hard link's other name is not written through. */
async function replace(path: string, text: string, mode: number | undefined): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  const temporary = join(dirname(path), `.baton-${randomUUID()}`);
  const file = await open(temporary, 'wx', mode);
  try {
    await file.writeFile(text);
    if (mode !== undefined) await file.chmod(mode);
    await file.sync();
    await rename(temporary, path);
  } finally {
    await file.close();
    await rm(temporary, { force: true });
  }
}

/** Why undoing the changes, newest first, could destroy something that they did not write. */
async function riskOf(path: string, file: Stats | undefined, changes: FileChange[]): Promise<string | undefined> {
  const expected = stateAfter(changes[0] as FileChange);
  if (expected === undefined) return 'its snapshot does not say what was written, so later changes cannot be seen';
  if (!(await holds(path, file, expected))) return 'it has changed since its snapshot';
  const wasEdited = changes.slice(1).some((older, index) => {
    const [written, found] = [stateAfter(older), stateBefore(changes[index] as FileChange)];
    return written !== undefined && found !== undefined && written !== found;
  });
  if (wasEdited) return 'it was changed by someone else between two snapshots';
  return changes.at(-1)?.before?.includes('[REDACTED:') ? 'its snapshot was redacted' : undefined;
}

/** `changes` are one file's, newest first. The file goes all the way back or stays as it is. */
async function revertFile(path: string, changes: FileChange[], { dryRun, force }: RevertOptions): Promise<void> {
  const wanted = stateBefore(changes.at(-1) as FileChange);
  if (wanted === undefined) throw refusal('its snapshot does not have the earlier content');
  const file = await statIfPresent(path);
  if (file && !file.isFile()) throw refusal('it is not a regular file');
  // So that a rewind which died halfway can run again.
  if (await holds(path, file, wanted)) return;
  const risk = force ? undefined : await riskOf(path, file, changes);
  if (risk) throw refusal(`${risk}; use force to revert it anyway`);
  if (dryRun) return;
  if (wanted === null) await rm(path);
  else await replace(path, wanted, file && file.mode & 0o7777);
}

/** Undoes `changes`, given oldest first, inside `folder`. One file's failure does not stop the others. */
export async function revertFiles(
  folder: string,
  changes: FileChange[],
  options: RevertOptions = {},
): Promise<RevertResult> {
  if (!(await stat(folder).catch(() => undefined))?.isDirectory()) {
    throw new BatonError('INVALID_INPUT', `${folder} is not a folder. Give the project's folder.`, { path: folder });
  }
  const root = await realpath(folder);
  const failures = new Map<string, string>();
  // By real path, because one file may be spelled in several ways.
  const byFile = new Map<string, FileChange[]>();
  for (const change of changes.toReversed()) {
    try {
      const path = await locate(root, change);
      byFile.set(path, byFile.get(path) ?? []);
      byFile.get(path)?.push(change);
    } catch (error) {
      failures.set(change.path, messageOf(error));
    }
  }

  const reverted: string[] = [];
  for (const [path, history] of byFile) {
    const name = (history[0] as FileChange).path;
    if (history.some((change) => failures.has(change.path))) continue;
    try {
      await revertFile(path, history, options);
      reverted.push(name);
    } catch (error) {
      failures.set(name, messageOf(error));
    }
  }
  return { reverted, errors: [...failures].map(([path, reason]) => ({ path, reason })) };
}
