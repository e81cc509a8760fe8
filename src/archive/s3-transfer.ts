import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { CompletedPart, S3 } from '@aws-sdk/client-s3';
import { answered, backoff, failureOf, required, S3Failure } from './s3-client.js';
import type { S3Settings } from './s3-options.js';
import type { ByteRange } from './storage.js';

/** S3 wants at least 5 MiB, and at most 10,000 parts. */
const PART_BYTES = 8 * 1024 * 1024;
const WRITE_ID = 'baton-write';
const RANGE_NOT_SATISFIABLE = 416;

export interface S3Object {
  Bucket: string;
  Key: string;
}

/** Cuts a stream into parts, at least one. They share a buffer, so each holds only until the next is asked for. */
async function* partsOf(source: AsyncIterable<Uint8Array>): AsyncGenerator<{ Body: Buffer; last: boolean }> {
  let part = Buffer.alloc(0);
  let filled = 0;
  for await (const chunk of source) {
    for (let offset = 0; offset < chunk.length; ) {
      if (filled === PART_BYTES) {
        yield { Body: part, last: false };
        filled = 0;
      }
      const piece = chunk.subarray(offset, offset + PART_BYTES - filled);
      const needed = filled + piece.length;
      if (needed > part.length) part = Buffer.concat([part], Math.min(2 * needed, PART_BYTES));
      part.set(piece, filled);
      filled = needed;
      offset += piece.length;
    }
  }
  yield { Body: part.subarray(0, filled), last: true };
}

/**
 * Stores a stream in the memory of one part: as one PUT if it fits in that, otherwise as a multipart upload.
 * The SDK's `Upload` copies each part into a new buffer, and fails when the reply to its last request is lost.
 */
export async function upload(s3: S3, object: S3Object, source: AsyncIterable<Uint8Array>): Promise<void> {
  // An upload must announce the checksum that the SDK will give its parts.
  const ChecksumAlgorithm = (await s3.config.requestChecksumCalculation()) === 'WHEN_SUPPORTED' ? 'CRC32' : undefined;
  const Metadata = { [WRITE_ID]: randomUUID() };
  const Parts: CompletedPart[] = [];
  let UploadId: string | undefined;
  try {
    for await (const { Body, last } of partsOf(source)) {
      if (last && !UploadId) return void required((await s3.putObject({ ...object, Body })).ETag);
      UploadId ??= required((await s3.createMultipartUpload({ ...object, Metadata, ChecksumAlgorithm })).UploadId);
      const PartNumber = Parts.length + 1;
      const { ETag, ChecksumCRC32 } = await s3.uploadPart({ ...object, UploadId, PartNumber, Body });
      Parts.push({ PartNumber, ETag, ChecksumCRC32 });
    }
    required((await s3.completeMultipartUpload({ ...object, UploadId, MultipartUpload: { Parts } })).ETag);
  } catch (error) {
    if (answered(error, 'NoSuchUpload')) {
      // Either an attempt whose reply was lost completed it, or it was swept. The object says which write made it.
      const stored = await s3.headObject(object).catch(() => undefined);
      if (stored?.Metadata?.[WRITE_ID] === Metadata[WRITE_ID]) return;
    } else if (UploadId) {
      // Parts are invisible to readers, and the sweep removes any that this leaves.
      await s3.abortMultipartUpload({ ...object, UploadId }).catch(() => undefined);
    }
    throw error;
  }
}

/** Streams an object. After a broken connection it goes on from the next byte, and only in the same object. */
export async function* download(
  s3: S3,
  settings: S3Settings,
  object: S3Object,
  { start = 0, end = Infinity }: ByteRange,
): AsyncGenerator<Buffer> {
  // No Range header says "nothing", and a missing file must still be reported.
  if (start >= end) return void (await sizeOf(s3, object));
  const replaced = (): S3Failure => new S3Failure('it was replaced while it was being read');
  let etag: string | undefined;
  let pause: ReturnType<typeof backoff> | undefined;
  for (let position = start; position < end; ) {
    const Range = position > 0 || end < Infinity ? `bytes=${position}-${end < Infinity ? end - 1 : ''}` : undefined;
    const answer = await s3.getObject({ ...object, Range, IfMatch: etag }).catch((error: unknown) => {
      if (!answered(error, 'PreconditionFailed', RANGE_NOT_SATISFIABLE)) throw error;
      if (etag) throw replaced();
    });
    if (!answer) return;
    const body = answer.Body as Readable;
    try {
      etag ??= required(answer.ETag);
      if (answer.ETag !== etag) throw replaced();
      const first = Number(/^bytes (\d+)-/.exec(answer.ContentRange ?? '')?.[1] ?? 0);
      if (first !== position) throw new S3Failure('the server ignored the range');
      end = Math.min(end, position + (answer.ContentLength ?? Infinity));
      for await (const chunk of body as AsyncIterable<Buffer>) {
        if (position >= end) return;
        const wanted = chunk.subarray(0, Math.min(chunk.length, end - position));
        position += wanted.length;
        // Progress earns a new set of attempts.
        pause = undefined;
        yield wanted;
      }
      return;
    } catch (error) {
      pause ??= backoff(settings);
      if (position < end) await pause(failureOf(error, settings));
    } finally {
      body.destroy();
    }
  }
}

/** Asks for one byte, because the answer to a HEAD does not tell a missing object from a missing bucket. */
export async function sizeOf(s3: S3, object: S3Object): Promise<number> {
  try {
    const { Body, ETag, ContentRange, ContentLength } = await s3.getObject({ ...object, Range: 'bytes=0-0' });
    const body = (Body as Readable).on('error', () => undefined);
    if (ContentRange) body.resume();
    else body.destroy();
    required(ETag);
    return ContentRange ? Number(ContentRange.split('/')[1]) : required(ContentLength);
  } catch (error) {
    if (answered(error, RANGE_NOT_SATISFIABLE)) return 0;
    throw error;
  }
}
