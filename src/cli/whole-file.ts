import { randomBytes } from 'node:crypto';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BatonError, messageOf } from '../util/errors.js';

/** Puts a file of mode 0600 in place once all of it is on disk. Until then, and on a failure, the old one stays. */
export async function writeWhole(
  path: string,
  content: string | AsyncIterable<string>,
  signal?: AbortSignal,
): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const draft = join(dirname(target), `.baton-${randomBytes(6).toString('hex')}.tmp`);
  try {
    if ((await stat(target).catch(() => undefined))?.isFile() === false) throw new Error('it is not a regular file');
    const file = await open(draft, 'wx', 0o600);
    await writeFile(file, content, { signal })
      .then(() => file.sync())
      .finally(() => file.close());
    await rename(draft, target);
  } catch (cause) {
    await rm(draft, { force: true }).catch(() => undefined);
    if (cause instanceof BatonError) throw cause;
    throw new BatonError('UNAVAILABLE', `${path} was not written: ${messageOf(cause).replace(draft, path)}.`, { path });
  }
}
