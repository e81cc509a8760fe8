import { z } from 'zod';
import { messageOf } from '../util/errors.js';
import { invalid, validate } from '../util/validate.js';
import { awsDomain, httpUrl } from './aws-http.js';

export interface S3Address {
  bucket: string;
  /** Empty, or ending in `/`. */
  prefix: string;
  /** Undefined for AWS itself. */
  endpoint: URL | undefined;
  region: string | undefined;
}

/** A region becomes part of a host name. */
export const regionName = z.string().regex(/^[\w-]+$/, 'expected a region such as eu-west-1');

/** Reads `s3://bucket/prefix?endpoint=…&region=…`. The prefix is taken as written, as AWS's own tools take it. */
export function parseAddress(options: { url: string; endpoint?: string; region?: string }): S3Address {
  const [, bucket, path = '', query] = /^s3:\/\/([\w.-]+)(\/[^?]*)?(?:\?(.*))?$/i.exec(options.url) ?? [];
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
    bucket,
    prefix: steps.map((step) => `${step}/`).join(''),
    endpoint: endpoint ? parseEndpoint(endpoint) : undefined,
    region: region ? validate(regionName, region, 'archive.region') : undefined,
  };
}

function parseEndpoint(endpoint: string): URL {
  try {
    return httpUrl(endpoint, 'the endpoint');
  } catch (error) {
    throw invalid('archive', messageOf(error));
  }
}

const encode = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

export function urlOf(
  { bucket, endpoint }: S3Address,
  region: string,
  key: string,
  query: Record<string, string> = {},
): URL {
  const aws = `s3.${region}.${awsDomain(region)}`;
  // AWS's certificate covers one label, so a bucket with dots goes in the path, as it does on other services.
  const atAws = /^[a-z\d-]+$/.test(bucket) ? `https://${bucket}.${aws}` : `https://${aws}/${bucket}`;
  const base = endpoint ? `${endpoint.origin}${endpoint.pathname.replace(/\/$/, '')}/${bucket}` : atAws;
  const search = Object.entries(query).map(([name, value]) => `${name}=${encode(value)}`);
  return new URL(`${base}/${key.split('/').map(encode).join('/')}${search.length > 0 ? '?' : ''}${search.join('&')}`);
}
