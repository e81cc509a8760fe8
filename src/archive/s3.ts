import { z } from 'zod';
import { BatonError } from '../util/errors.js';
import { validate } from '../util/validate.js';
import { AwsFailure, xmlElements, xmlText } from './aws-http.js';
import type { AwsCredentials } from './aws-roles.js';
import { parseAddress } from './s3-address.js';
import { answered, credentialsSchema, S3Client } from './s3-client.js';
import { download, sizeOf } from './s3-download.js';
import { abortUpload, uploadStream } from './s3-upload.js';
import { type ByteRange, type Listing, MissingFile, type Storage } from './storage.js';

export type { AwsCredentials };

/** Where an archive on S3 is, and how to reach it. */
export interface S3Options {
  /** `s3://bucket/prefix`, which may end in `?endpoint=…&region=…`. */
  url: string;
  /** The address of a service other than AWS, such as MinIO. */
  endpoint?: string;
  region?: string;
  /** Keys, or a function that is asked again before they expire. Without it, the usual AWS sources. */
  credentials?: AwsCredentials | (() => Promise<AwsCredentials>);
  /** How long a connection may be silent before the request is sent again. 10,000 by default. */
  timeoutMs?: number;
  /** How often a request is tried at most. 8 by default. */
  attempts?: number;
}

const optionsSchema = z.strictObject({
  url: z.string(),
  endpoint: z.string().optional(),
  region: z.string().optional(),
  credentials: z
    .union(
      [credentialsSchema, z.custom<() => Promise<AwsCredentials>>((value) => typeof value === 'function')],
      'expected { accessKeyId, secretAccessKey } or a function',
    )
    .optional(),
  timeoutMs: z.int().positive().max(3_600_000).default(10_000),
  attempts: z.int().positive().default(8),
});

const PARALLEL_DELETES = 16;
const FULL = [507, 'QuotaExceeded', 'XMinioStorageFull', 'XMinioAdminBucketQuotaExceeded'];

/** The archive in a bucket of S3, or of a service that speaks its protocol. Making one does no I/O. */
export class S3Storage implements Storage {
  readonly location: string;
  readonly defaultFlushMs: number = 60_000;
  readonly #prefix: string;
  readonly #client: S3Client;

  constructor(options: S3Options) {
    const settings = validate(optionsSchema, options, 'archive');
    const address = parseAddress(settings);
    this.#prefix = address.prefix;
    this.#client = new S3Client(address, settings);
    const url = `s3://${address.bucket}/${address.prefix}`.slice(0, -1);
    this.location = address.endpoint ? `${url}?endpoint=${address.endpoint.origin}` : url;
  }

  write(path: string, data: Uint8Array | AsyncIterable<Uint8Array>): Promise<void> {
    const key = this.#prefix + path;
    return this.#explained('write', path, async () => {
      if (data instanceof Uint8Array) await this.#client.call({ method: 'PUT', key, body: data });
      else await uploadStream(this.#client, key, data);
    });
  }

  writeOnce(path: string, body: Uint8Array): Promise<void> {
    return this.#explained('write', path, async () => {
      const headers = { 'if-none-match': '*' };
      await this.#client.call({ method: 'PUT', key: this.#prefix + path, headers, body }).catch((error) => {
        if (!answered(error, 'PreconditionFailed')) throw error;
      });
    });
  }

  async *read(path: string, range: ByteRange = {}): AsyncGenerator<Buffer> {
    try {
      yield* download(this.#client, this.#prefix + path, range);
    } catch (error) {
      throw this.#translate(error, 'read', path);
    }
  }

  size(path: string): Promise<number> {
    return this.#explained('read', path, () => sizeOf(this.#client, this.#prefix + path));
  }

  list(folder: string): Promise<Listing> {
    const prefix = this.#prefixOf(folder);
    // A console shows an empty folder by an object that has the folder's own name.
    const names = (keys: string[]): string[] =>
      keys.map((key) => key.slice(prefix.length).replace(/\/$/, '')).filter(Boolean);
    return this.#explained('list', folder, async () => {
      const listing: Listing = { files: [], folders: [] };
      for await (const page of this.#objectPages({ prefix, delimiter: '/' })) {
        listing.files.push(...names(fieldOfEach(page, 'Contents', 'Key')));
        listing.folders.push(...names(fieldOfEach(page, 'CommonPrefixes', 'Prefix')));
      }
      return listing;
    });
  }

  remove(path: string): Promise<void> {
    return this.#explained('remove', path, () => this.#delete(this.#prefix + path));
  }

  removeFolder(folder: string): Promise<void> {
    return this.#explained('remove', folder, async () => {
      for await (const page of this.#objectPages({ prefix: this.#prefixOf(folder) })) {
        const keys = fieldOfEach(page, 'Contents', 'Key');
        while (keys.length > 0) await Promise.all(keys.splice(0, PARALLEL_DELETES).map((key) => this.#delete(key)));
      }
    });
  }

  sweep(olderThanMs: number): Promise<void> {
    const markers = { 'key-marker': 'NextKeyMarker', 'upload-id-marker': 'NextUploadIdMarker' };
    return this.#explained('sweep', '', async () => {
      // MinIO takes a prefix here for a whole key, so the choice is made on this side.
      for await (const page of this.#pages({ uploads: '' }, 'ListMultipartUploadsResult', markers)) {
        for (const upload of xmlElements(page, 'Upload')) {
          const [key = '', uploadId = '', started = ''] = ['Key', 'UploadId', 'Initiated'].map((name) =>
            xmlText(upload, name),
          );
          const abandoned = Date.now() - Date.parse(started) >= olderThanMs;
          if (abandoned && key.startsWith(this.#prefix)) await abortUpload(this.#client, key, uploadId);
        }
      }
    });
  }

  #prefixOf(folder: string): string {
    return this.#prefix + folder.replace(/([^/])$/, '$1/');
  }

  async #delete(key: string): Promise<void> {
    await this.#client.call({ method: 'DELETE', key }).catch((error) => {
      if (!answered(error, 'NoSuchKey')) throw error;
    });
  }

  #objectPages(query: Record<string, string>): AsyncGenerator<string> {
    return this.#pages({ 'list-type': '2', ...query }, 'ListBucketResult', {
      'continuation-token': 'NextContinuationToken',
    });
  }

  /** `markers` maps each parameter that asks for the next page to the element that gives its value. */
  async *#pages(query: Record<string, string>, root: string, markers: Record<string, string>): AsyncGenerator<string> {
    let cursor: Record<string, string> = {};
    for (;;) {
      const { xml } = await this.#client.call({ method: 'GET', query: { ...query, ...cursor } }, root);
      yield xml;
      if (xmlText(xml, 'IsTruncated') !== 'true') return;
      const next = Object.entries(markers).map(
        ([parameter, element]) => [parameter, xmlText(xml, element) ?? ''] as const,
      );
      if (next.every(([parameter, value]) => !value || value === cursor[parameter])) {
        throw new AwsFailure('the listing was cut short with no way to go on');
      }
      cursor = Object.fromEntries(next);
    }
  }

  #explained<Result>(operation: string, path: string, work: () => Promise<Result>): Promise<Result> {
    return work().catch((error) => {
      throw this.#translate(error, operation, path);
    });
  }

  #translate(error: unknown, operation: string, path: string): unknown {
    if (!(error instanceof AwsFailure)) return error;
    if (operation === 'read' && answered(error, 'NoSuchKey')) return new MissingFile(path);
    const facts = { operation, path, reason: error.answer?.code || undefined };
    if (answered(error, ...FULL)) {
      return new BatonError(
        'STORE_FULL',
        `The archive at ${this.location} is full. Free space or raise its quota.`,
        facts,
      );
    }
    const what = `Cannot ${operation} ${path ? `${path} in ` : ''}${this.location}`;
    return new BatonError('UNAVAILABLE', `${what} (${error.message}). ${remedyFor(error)}`, facts);
  }
}

function fieldOfEach(xml: string, element: string, field: string): string[] {
  return xmlElements(xml, element).flatMap((inner) => xmlText(inner, field) ?? []);
}

function remedyFor(failure: AwsFailure): string {
  if (answered(failure, 'NoSuchBucket')) return 'Create the bucket, or correct its name.';
  if (answered(failure, 'RequestTimeTooSkewed')) return "Set this machine's clock.";
  if (answered(failure, 401, 403)) return 'Check the credentials, and that they have the rights listed in docs/s3.md.';
  return failure.passing ? 'Check the endpoint and the network, then try again.' : "Check the archive's settings.";
}
