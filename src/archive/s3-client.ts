import http from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { S3, type S3ClientConfig } from '@aws-sdk/client-s3';
import { isThrottlingError, isTransientError } from '@smithy/core/retry';
import { BatonError, messageOf } from '../util/errors.js';
import { validate } from '../util/validate.js';
import { CredentialCache, findCredentials, readProfile } from './s3-credentials.js';
import { credentialsSchema, regionName, type S3Settings } from './s3-options.js';

const FIRST_PAUSE_MS = 100;
const MAX_PAUSE_MS = 3_000;
/** No third or later attempt starts once a request has taken this many timeouts' time. */
const TIMEOUTS_PER_REQUEST = 3;
const MAX_DETAIL_CHARACTERS = 400;
const STALE_KEYS = ['ExpiredToken', 'InvalidToken', 'TokenRefreshRequired', 'InvalidAccessKeyId'];
const NOT_S3 = 'the answer is not one of S3';
const VERSION_WARNING_SWITCH = 'AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED';
/** Without a logger, the SDK writes its warnings to the console. */
const logger = { debug() {}, info() {}, warn() {}, error() {} };

type SdkError = Parameters<typeof isTransientError>[0] & {
  code?: string;
  Code?: string;
  $response?: { statusCode: number; headers: Record<string, string> };
};

/** A request that failed. `transient` says whether the same request may succeed in a moment. */
export class S3Failure extends Error {
  constructor(
    message: string,
    readonly transient: boolean = false,
    readonly answer?: { status: number; code?: string; region?: string },
  ) {
    super(message.replace(/\p{Cc}+/gu, ' ').slice(0, MAX_DETAIL_CHARACTERS));
  }
}

export function answered(error: unknown, ...codes: (string | number)[]): boolean {
  return error instanceof S3Failure && codes.some((code) => [error.answer?.code, error.answer?.status].includes(code));
}

/** A web server that says yes to everything must not pass for an empty archive, or for one that stores. */
export function required<Value>(field: Value | undefined): Value {
  if (field === undefined) throw new S3Failure(NOT_S3);
  return field;
}

export function failureOf(thrown: unknown, { timeoutMs }: S3Settings): S3Failure {
  if (thrown instanceof S3Failure) return thrown;
  const error = thrown as SdkError;
  const transient = Boolean(isTransientError(error) || isThrottlingError(error));
  const { statusCode: status = 0, headers } = error.$response ?? {};
  if (status < 300) {
    const message = error.name === 'TimeoutError' ? `no answer for ${timeoutMs} ms` : status ? NOT_S3 : error.message;
    return new S3Failure(error.code ?? message, transient);
  }
  const code = error.Code || undefined;
  const detail = [`HTTP ${status}`, code, code && error.message.replace(/^UnknownError$|\.$/, '')]
    .filter(Boolean)
    .join(', ');
  const region = regionName.safeParse(headers?.['x-amz-bucket-region']).data;
  const repeatable = transient || status === 408 || code === 'ConditionalRequestConflict';
  return new S3Failure(detail, repeatable, { status, code, region });
}

/** Gives the handler for one request's failures: it resolves when it is time to try again, or throws. */
export function backoff({ attempts, timeoutMs }: S3Settings): (failure: S3Failure, mended?: boolean) => Promise<void> {
  const deadline = performance.now() + TIMEOUTS_PER_REQUEST * timeoutMs;
  let failures = 0;
  return async (failure, mended = false) => {
    const late = failures > 0 && performance.now() >= deadline;
    if (!(failure.transient || mended) || ++failures >= attempts || late) throw failure;
    await sleep(Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), MAX_PAUSE_MS) * (0.5 + Math.random() / 2));
  };
}

/** The SDK's client for these settings. Its calls fail with an `S3Failure`. */
export async function openClient(settings: S3Settings): Promise<S3> {
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const named = settings.region || AWS_REGION || AWS_DEFAULT_REGION || (await readProfile())?.region;
  let region = validate(regionName, named ?? 'us-east-1', 'AWS_REGION');
  const shared = {
    logger,
    region: async () => region,
    // The SDK's own agents stop at 50 sockets, and each copy holds one while it waits for another.
    requestHandler: {
      httpAgent: http.globalAgent,
      httpsAgent: https.globalAgent,
      connectionTimeout: settings.timeoutMs,
      socketTimeout: settings.timeoutMs,
    },
  };
  const keys = new CredentialCache(async () => {
    const { credentials = () => findCredentials(shared) } = settings;
    const load = async () => (typeof credentials === 'function' ? credentials() : credentials);
    const found = await load().catch((error: unknown) => {
      throw new S3Failure(`no credentials: ${messageOf(error)}`);
    });
    return validate(credentialsSchema, found, 'credentials');
  });
  const client = withoutVersionWarning({
    ...shared,
    // The SDK refuses an endpoint beside these two switches, so the endpoint wins.
    ...(settings.endpoint && { endpoint: settings.endpoint.href, useFipsEndpoint: false, useDualstackEndpoint: false }),
    // Unless marked, a provider gets the SDK's cache, which never renews keys that state no end.
    credentials: Object.assign(() => keys.get(), { memoized: true }),
    maxAttempts: 1,
    expectContinueHeader: false,
    responseChecksumValidation: 'WHEN_REQUIRED',
  });
  client.config.forcePathStyle = Boolean(settings.endpoint ?? (await client.config.serviceConfiguredEndpoint?.()));
  // The SDK's own retries have no deadline, and it forgets a bucket's region after each request.
  client.middlewareStack.add(
    (next) => async (request) => {
      const pause = backoff(settings);
      for (let renewed = false; ; ) {
        const asked = region;
        try {
          return await next(request);
        } catch (error) {
          if (error instanceof BatonError) throw error;
          const failure = failureOf(error, settings);
          const home = (answered(failure, 301, 307, 400) && failure.answer?.region) || asked;
          if (home !== asked) region = home;
          const stale: boolean = !renewed && answered(failure, ...STALE_KEYS);
          if (stale) keys.forget();
          renewed ||= stale;
          await pause(failure, stale || home !== asked);
        }
      }
    },
    { step: 'initialize', priority: 'high' },
  );
  return client;
}

/** On Node 20, the first client of a process prints that later releases will need Node 22. Only a variable stops it. */
function withoutVersionWarning(config: S3ClientConfig): S3 {
  const before = process.env[VERSION_WARNING_SWITCH];
  process.env[VERSION_WARNING_SWITCH] = before ?? 'true';
  try {
    return new S3(config);
  } finally {
    if (before === undefined) delete process.env[VERSION_WARNING_SWITCH];
  }
}
