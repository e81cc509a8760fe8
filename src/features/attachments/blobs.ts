import { createHash, randomUUID } from 'node:crypto';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { SessionFolder } from '../../archive/folder.js';
import { MissingFile } from '../../archive/storage.js';
import { BatonError, messageOf } from '../../util/errors.js';
import { invalid } from '../../util/validate.js';

/** Content in a session's folder, named by its hash. */
export interface Blob {
  sha256: string;
  size: number;
}

const CHUNK_BYTES = 64 * 1024;

const pathOf = (folder: SessionFolder, sha256: string): string => `${folder.path}/attachments/${sha256}`;

function cannotSpool(cause: unknown): never {
  const message = `Cannot hold an upload in ${tmpdir()} (${messageOf(cause)}). Free space, or set TMPDIR.`;
  throw new BatonError('UNAVAILABLE', message, { cause });
}

async function* chunksOf(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  for (let position = 0; position < size; ) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, position);
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

/** A stream's name is known only at its end, so it waits in a local file, unlinked at once lest a crash leave it. */
async function writeStream(folder: SessionFolder, source: AsyncIterable<unknown>): Promise<Blob> {
  const path = join(tmpdir(), `baton-upload-${randomUUID()}`);
  const spool = await open(path, 'ax+', 0o600).catch(cannotSpool);
  try {
    await rm(path);
    const hash = createHash('sha256');
    for await (const chunk of source) {
      if (typeof chunk !== 'string' && !(chunk instanceof Uint8Array))
        throw invalid('content', 'must yield bytes or text');
      hash.update(chunk);
      await spool.appendFile(chunk).catch(cannotSpool);
    }
    const blob = { sha256: hash.digest('hex'), size: (await spool.stat()).size };
    await folder.storage.write(pathOf(folder, blob.sha256), chunksOf(spool, blob.size));
    return blob;
  } finally {
    await spool.close();
  }
}

export async function writeBlob(folder: SessionFolder, source: Uint8Array | AsyncIterable<unknown>): Promise<Blob> {
  if (!(source instanceof Uint8Array)) return writeStream(folder, source);
  const sha256 = createHash('sha256').update(source).digest('hex');
  await folder.storage.write(pathOf(folder, sha256), source);
  return { sha256, size: source.length };
}

/** Streams the content. The last chunk is held back until the hash has been checked. */
export async function* readBlob(folder: SessionFolder, { sha256 }: Blob): AsyncGenerator<Buffer> {
  const path = pathOf(folder, sha256);
  const damaged = (problem: string): BatonError =>
    new BatonError('ARCHIVE_DAMAGED', `The attachment ${path} ${problem}. Put it back from a backup.`, { path });
  const hash = createHash('sha256');
  let last: Buffer | undefined;
  try {
    for await (const chunk of folder.storage.read(path)) {
      if (last) yield last;
      hash.update(chunk);
      last = chunk;
    }
  } catch (error) {
    if (!(error instanceof MissingFile)) throw error;
    if (await folder.isDeleted()) throw new BatonError('NOT_FOUND', 'The attachment was deleted with its session.');
    throw damaged(`is not in ${folder.storage.location}`);
  }
  if (hash.digest('hex') !== sha256) throw damaged('does not match its hash');
  if (last) yield last;
}

export function copyBlob(from: SessionFolder, to: SessionFolder, blob: Blob): Promise<void> {
  return to.storage.write(pathOf(to, blob.sha256), readBlob(from, blob));
}
