import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import { z } from 'zod';
import { messageOf } from '../util/errors.js';
import { validate } from '../util/validate.js';
import { CredentialCache, findCredentials } from './aws-credentials.js';
import { AwsFailure, refusal, send, textOf } from './aws-http.js';
import { configuredRegion } from './aws-profiles.js';
import type { AwsCredentials } from './aws-roles.js';
import { regionName, type S3Address, urlOf } from './s3-address.js';

const FIRST_PAUSE_MS = 100;
const MAX_PAUSE_MS = 3_000;
/** No third or later attempt starts once a request has taken this many timeouts' time. */
const TIMEOUTS_PER_REQUEST = 3;
const STALE_KEYS = ['ExpiredToken', 'InvalidToken', 'TokenRefreshRequired', 'InvalidAccessKeyId'];

// What cannot go in a header is refused here, where the message does not quote it.
const headerText = z.string().regex(/^[ -~]*$/, 'expected printable ASCII');
export const credentialsSchema = z.object({
  accessKeyId: headerText.min(1),
  secretAccessKey: z.string().min(1),
  sessionToken: headerText.optional(),
  expiration: z.coerce.date().optional(),
});

export interface S3Request {
  method: 'GET' | 'HEAD' | 'PUT' | 'POST' | 'DELETE';
  /** The whole key, or none for the bucket. */
  key?: string;
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: Uint8Array | string;
}

export interface ClientSettings {
  credentials?: AwsCredentials | (() => Promise<AwsCredentials>);
  timeoutMs: number;
  attempts: number;
}

export function answered(error: unknown, ...codes: (string | number)[]): boolean {
  const answer = error instanceof AwsFailure ? error.answer : undefined;
  return answer !== undefined && (codes.includes(answer.code) || codes.includes(answer.status));
}

/** Signs requests to one bucket, and repeats those that fail for a passing reason. */
export class S3Client {
  readonly #address: S3Address;
  readonly #settings: ClientSettings;
  readonly #credentials = new CredentialCache(() => this.#loadCredentials());
  #region: string | undefined;
  #signingKeys = new Map<string, ArrayBuffer>();

  constructor(address: S3Address, settings: ClientSettings) {
    this.#address = address;
    this.#settings = settings;
    this.#region = address.region;
  }

  /** Sends a request until it succeeds, and reads the whole answer. A document must have `root` as its element. */
  call(request: S3Request, root?: string): Promise<{ xml: string; headers: IncomingHttpHeaders }> {
    return this.repeat(async () => {
      const response = await this.open(request);
      const xml = await textOf(response);
      // S3 may send "200 OK" first and find the error later.
      if (xml.includes('<Error>')) throw refusal(response, xml);
      // A web server that says yes to everything must not pass for an empty archive, or for one that stores.
      const fromS3 = root ? xml.includes(`<${root}`) : request.method !== 'PUT' || response.headers.etag;
      if (!fromS3) throw new AwsFailure('the answer is not one of S3');
      return { xml, headers: response.headers };
    });
  }

  async repeat<Result>(attempt: () => Promise<Result>): Promise<Result> {
    const recover = this.recovery();
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await recover(error);
      }
    }
  }

  /** Gives the handler for one request's failures: it resolves when it is time to try again, or throws. */
  recovery(): (error: unknown) => Promise<void> {
    const { attempts, timeoutMs } = this.#settings;
    const deadline = performance.now() + TIMEOUTS_PER_REQUEST * timeoutMs;
    let failures = 0;
    let renewed = false;
    return async (error) => {
      const late = failures > 0 && performance.now() >= deadline;
      if (!(error instanceof AwsFailure) || ++failures >= attempts || late) throw error;
      if (error.passing) {
        await sleep(Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), MAX_PAUSE_MS) * (0.5 + Math.random() / 2));
      } else if (answered(error, ...STALE_KEYS) && !renewed) {
        renewed = true;
        this.#credentials.forget();
      } else throw error;
    };
  }

  /** One attempt. The caller reads the body. */
  async open({ method, key = '', query, headers, body }: S3Request): Promise<IncomingMessage> {
    const region = await this.#currentRegion();
    const url = urlOf(this.#address, region, key, query);
    // With the body's hash in the signature, the server refuses a body that was damaged on the way.
    const hash = createHash('sha256')
      .update(body ?? '')
      .digest('hex');
    const signed = await new AwsV4Signer({
      ...(await this.#credentials.get()),
      method,
      url: url.href,
      headers: { ...headers, 'x-amz-content-sha256': hash },
      service: 's3',
      region,
      cache: this.#signingKeys,
    }).sign();
    try {
      return await send({
        method,
        url,
        body,
        headers: Object.fromEntries(signed.headers),
        timeoutMs: this.#settings.timeoutMs,
      });
    } catch (error) {
      const home = regionName.safeParse(
        error instanceof AwsFailure && error.answer?.headers['x-amz-bucket-region'],
      ).data;
      if (home === undefined || home === region || !answered(error, 301, 307, 400)) throw error;
      this.#region = home;
      throw new AwsFailure(`the bucket is in ${home}, not ${region}`, true);
    }
  }

  async #currentRegion(): Promise<string> {
    this.#region ??= validate(regionName, (await configuredRegion()) ?? 'us-east-1', 'AWS_REGION');
    return this.#region;
  }

  async #loadCredentials(): Promise<AwsCredentials> {
    const { credentials } = this.#settings;
    let keys: AwsCredentials;
    try {
      keys =
        typeof credentials === 'function'
          ? await credentials()
          : (credentials ?? (await findCredentials(await this.#currentRegion())));
    } catch (error) {
      throw error instanceof AwsFailure ? error : new AwsFailure(`no credentials: ${messageOf(error)}`);
    }
    this.#signingKeys = new Map();
    return validate(credentialsSchema, keys, 'credentials');
  }
}
