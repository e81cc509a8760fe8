import type { IncomingMessage } from 'node:http';
import { AwsFailure, networkFailure } from './aws-http.js';
import { answered, type S3Client } from './s3-client.js';
import type { ByteRange } from './storage.js';

const RANGE_NOT_SATISFIABLE = 416;

/** Streams an object. After a broken connection it goes on from the next byte, and only in the same object. */
export async function* download(
  client: S3Client,
  key: string,
  { start = 0, end = Infinity }: ByteRange,
): AsyncGenerator<Buffer> {
  // No Range header says "nothing", and a missing file must still be reported.
  if (start >= end) return void (await sizeOf(client, key));
  let position = start;
  let etag: string | undefined;
  let recover: ReturnType<S3Client['recovery']> | undefined = client.recovery();
  while (position < end) {
    const headers: Record<string, string> = etag ? { 'if-match': etag } : {};
    if (position > 0 || end < Infinity) headers.range = `bytes=${position}-${end < Infinity ? end - 1 : ''}`;
    try {
      const response = await client.open({ method: 'GET', key, headers });
      etag ??= response.headers.etag;
      const last = position + Number(response.headers['content-length'] ?? Infinity);
      for await (const chunk of bodyOf(response, position, etag)) {
        end = Math.min(end, last);
        if (position >= end) return;
        const wanted = chunk.subarray(0, Math.min(chunk.length, end - position));
        position += wanted.length;
        // Progress earns a new set of attempts.
        recover = undefined;
        yield wanted;
      }
      return;
    } catch (error) {
      if (position >= end || (etag === undefined && answered(error, RANGE_NOT_SATISFIABLE))) return;
      if (answered(error, 'PreconditionFailed', RANGE_NOT_SATISFIABLE)) throw replaced();
      recover ??= client.recovery();
      await recover(error);
    }
  }
}

const replaced = (): AwsFailure => new AwsFailure('it was replaced while it was being read');

async function* bodyOf(response: IncomingMessage, position: number, etag: string | undefined): AsyncGenerator<Buffer> {
  try {
    if (etag === undefined) throw new AwsFailure('the answer is not one of S3');
    if (response.headers.etag !== etag) throw replaced();
    const first = Number(/^bytes (\d+)-/.exec(response.headers['content-range'] ?? '')?.[1] ?? 0);
    if (first !== position) throw new AwsFailure('the server ignored the range');
    yield* response;
  } catch (error) {
    throw networkFailure(error);
  } finally {
    response.destroy();
  }
}

/** Asks for one byte, because the answer to a HEAD does not tell a missing object from a missing bucket. */
export function sizeOf(client: S3Client, key: string): Promise<number> {
  return client.repeat(async () => {
    try {
      const response = await client.open({ method: 'GET', key, headers: { range: 'bytes=0-0' } });
      const range = response.headers['content-range'];
      if (range) response.resume();
      else response.destroy();
      const size = Number(range?.split('/')[1] ?? response.headers['content-length']);
      if (!response.headers.etag || Number.isNaN(size)) throw new AwsFailure('the answer is not one of S3');
      return size;
    } catch (error) {
      if (answered(error, RANGE_NOT_SATISFIABLE)) return 0;
      throw error;
    }
  });
}
