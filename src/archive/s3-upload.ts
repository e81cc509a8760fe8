import { randomUUID } from 'node:crypto';
import { xmlText } from './aws-http.js';
import { answered, type S3Client } from './s3-client.js';

/** S3 wants at least 5 MiB, and at most 10,000 parts. */
const PART_BYTES = 8 * 1024 * 1024;
const WRITE_ID = 'x-amz-meta-baton-write';

/** Stores a stream in the memory of one part: as one PUT if it fits in that, otherwise as a multipart upload. */
export async function uploadStream(client: S3Client, key: string, source: AsyncIterable<Uint8Array>): Promise<void> {
  let upload: MultipartUpload | undefined;
  let part = Buffer.alloc(0);
  let filled = 0;
  try {
    for await (const chunk of source) {
      for (let offset = 0; offset < chunk.length; ) {
        if (filled === PART_BYTES) {
          upload ??= await MultipartUpload.start(client, key);
          await upload.add(part);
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
    const rest = part.subarray(0, filled);
    if (upload) {
      await upload.add(rest);
      await upload.complete();
    } else await client.call({ method: 'PUT', key, body: rest });
  } catch (error) {
    // Parts are invisible to readers, and the sweep removes any that this leaves.
    if (upload) await abortUpload(client, key, upload.uploadId).catch(() => undefined);
    throw error;
  }
}

export async function abortUpload(client: S3Client, key: string, uploadId: string): Promise<void> {
  await client.call({ method: 'DELETE', key, query: { uploadId } }).catch((error) => {
    if (!answered(error, 'NoSuchUpload')) throw error;
  });
}

class MultipartUpload {
  readonly #parts: string[] = [];

  private constructor(
    private readonly client: S3Client,
    private readonly key: string,
    readonly uploadId: string,
    private readonly writeId: string,
  ) {}

  static async start(client: S3Client, key: string): Promise<MultipartUpload> {
    const writeId = randomUUID();
    const headers = { [WRITE_ID]: writeId };
    const { xml } = await client.call(
      { method: 'POST', key, query: { uploads: '' }, headers },
      'InitiateMultipartUploadResult',
    );
    return new MultipartUpload(client, key, xmlText(xml, 'UploadId') ?? '', writeId);
  }

  async add(body: Uint8Array): Promise<void> {
    const { client, key, uploadId } = this;
    const partNumber = String(this.#parts.length + 1);
    const { headers } = await client.call({ method: 'PUT', key, query: { partNumber, uploadId }, body });
    this.#parts.push(`<Part><PartNumber>${partNumber}</PartNumber><ETag>${headers.etag}</ETag></Part>`);
  }

  async complete(): Promise<void> {
    const { client, key, uploadId } = this;
    const body = `<CompleteMultipartUpload>${this.#parts.join('')}</CompleteMultipartUpload>`;
    try {
      await client.call({ method: 'POST', key, query: { uploadId }, body }, 'CompleteMultipartUploadResult');
    } catch (error) {
      if (!answered(error, 'NoSuchUpload')) throw error;
      // Either an attempt whose reply was lost completed it, or it was swept. The object says which write made it.
      const object = await client.call({ method: 'HEAD', key }).catch(() => undefined);
      if (object?.headers[WRITE_ID] !== this.writeId) throw error;
    }
  }
}
