import { z } from 'zod';
import { invalid, validate } from '../util/validate.js';

/** Keys for S3, in the shape that the AWS SDK's credential providers give. */
export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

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

export interface S3Settings extends Pick<S3Options, 'region' | 'credentials'> {
  bucket: string;
  /** Empty, or ending in `/`. */
  prefix: string;
  /** Undefined leaves it to the profile, and then to AWS. */
  endpoint?: URL;
  timeoutMs: number;
  attempts: number;
}

/** A region becomes part of a host name. */
export const regionName = z.string().regex(/^[\w-]+$/, 'expected a region such as eu-west-1');

// What cannot go in a header is refused here, where the message does not quote it.
const headerText = z.string().regex(/^[ -~]*$/, 'expected printable ASCII');
export const credentialsSchema = z.object({
  accessKeyId: headerText.min(1),
  secretAccessKey: z.string().min(1),
  sessionToken: headerText.optional(),
  expiration: z.coerce.date().optional(),
});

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

/** Reads `s3://bucket/prefix?endpoint=…&region=…`. The prefix is taken as written, as AWS's own tools take it. */
export function parseS3Options(given: S3Options): S3Settings {
  const { url, ...options } = validate(optionsSchema, given, 'archive');
  const [, bucket, path = '', query] = /^s3:\/\/([\w.-]+)(\/[^?]*)?(?:\?(.*))?$/i.exec(url) ?? [];
  if (bucket === undefined || !/^\w/.test(bucket))
    throw invalid('archive', 'expected s3://bucket/prefix, with no keys in it');
  const steps = path.split('/').filter(Boolean);
  if (steps.some((step) => step === '.' || step === '..' || /[\p{Cc}\p{Cs}]/u.test(step))) {
    throw invalid('archive', 'the prefix cannot have ".", ".." or control characters in it');
  }
  const parameters = new URLSearchParams(query);
  if ([...parameters.keys()].some((name) => name !== 'endpoint' && name !== 'region')) {
    throw invalid('archive', 'the URL takes only ?endpoint= and ?region=');
  }
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL } = process.env;
  const endpoint = options.endpoint || parameters.get('endpoint') || AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL;
  const region = options.region || parameters.get('region');
  return {
    ...options,
    bucket,
    prefix: steps.map((step) => `${step}/`).join(''),
    endpoint: endpoint ? parseEndpoint(endpoint) : undefined,
    region: region ? validate(regionName, region, 'archive.region') : undefined,
  };
}

/** The message leaves the value out, since it may hold a secret. */
function parseEndpoint(endpoint: string): URL {
  const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw invalid('archive', 'the endpoint must be an http:// or https:// URL without a user or password');
}
