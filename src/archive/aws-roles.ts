import { exec } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { AwsV4Signer } from 'aws4fetch';
import { z } from 'zod';
import { AwsFailure, awsDomain, type HttpRequest, httpUrl, send, textOf, xmlText } from './aws-http.js';

// The services that hand out temporary keys.

/** Keys for S3, in the shape that the AWS SDK's credential providers give. */
export interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}

export interface Role {
  arn: string;
  region: string;
  sessionName?: string;
  externalId?: string;
  durationSeconds?: string;
}

const STS_TIMEOUT_MS = 10_000;
const CONTAINER_TIMEOUT_MS = 5_000;
const INSTANCE_TIMEOUT_MS = 1_000;
const PROCESS_TIMEOUT_MS = 60_000;
const CONTAINER_HOSTS = /^(localhost|127(\.\d+){3}|\[::1\]|169\.254\.170\.(2|23)|\[fd00:ec2::23\])$/;

const issuedKeys = z.object({
  AccessKeyId: z.string().min(1),
  SecretAccessKey: z.string().min(1),
  Token: z.string().nullish(),
  SessionToken: z.string().nullish(),
  Expiration: z.coerce.date().nullish(),
});

/** Neither the answer nor a parser's complaint about it goes into the message: both may quote a key. */
function toCredentials(source: string, read: () => unknown): AwsCredentials {
  try {
    const keys = issuedKeys.parse(read());
    return {
      accessKeyId: keys.AccessKeyId,
      secretAccessKey: keys.SecretAccessKey,
      sessionToken: keys.SessionToken ?? keys.Token ?? undefined,
      expiration: keys.Expiration ?? undefined,
    };
  } catch {
    throw new AwsFailure(`${source} gave an answer without keys`);
  }
}

async function ask(source: string, request: HttpRequest): Promise<string> {
  try {
    return await textOf(await send(request));
  } catch (error) {
    if (!(error instanceof AwsFailure)) throw error;
    throw new AwsFailure(`${source} gave no keys: ${error.message}`, error.passing);
  }
}

/** Read on each use, since Kubernetes rotates these files. */
async function readToken(path: string): Promise<string> {
  const token = await readFile(path, 'utf8').catch((error: NodeJS.ErrnoException) => {
    throw new AwsFailure(`cannot read the token file ${path} (${error.code})`);
  });
  return token.trim();
}

async function callSts(
  role: Role,
  fields: Record<string, string | undefined>,
  signer?: AwsCredentials,
): Promise<AwsCredentials> {
  const { AWS_ENDPOINT_URL_STS, AWS_ENDPOINT_URL } = process.env;
  const address = AWS_ENDPOINT_URL_STS || AWS_ENDPOINT_URL || `https://sts.${role.region}.${awsDomain(role.region)}`;
  const url = httpUrl(address, 'the STS endpoint');
  const form = new URLSearchParams({
    Version: '2011-06-15',
    RoleArn: role.arn,
    RoleSessionName: role.sessionName || 'baton',
  });
  for (const [name, value] of Object.entries({ ...fields, DurationSeconds: role.durationSeconds })) {
    if (value) form.set(name, value);
  }
  const request = {
    method: 'POST',
    body: String(form),
    headers: { 'content-type': 'application/x-www-form-urlencoded' },
  };
  const signed =
    signer &&
    (await new AwsV4Signer({ ...request, ...signer, url: url.href, service: 'sts', region: role.region }).sign());
  const headers = signed ? Object.fromEntries(signed.headers) : request.headers;
  const xml = await ask(`STS, asked for ${role.arn},`, { ...request, url, headers, timeoutMs: STS_TIMEOUT_MS });
  return toCredentials('STS', () =>
    Object.fromEntries(Object.keys(issuedKeys.shape).map((name) => [name, xmlText(xml, name)])),
  );
}

export function assumeRole(role: Role, source: AwsCredentials): Promise<AwsCredentials> {
  return callSts(role, { Action: 'AssumeRole', ExternalId: role.externalId }, source);
}

/** IAM roles for service accounts, and any other OpenID provider. */
export async function fromWebIdentity(role: Role, tokenFile: string): Promise<AwsCredentials> {
  return callSts(role, { Action: 'AssumeRoleWithWebIdentity', WebIdentityToken: await readToken(tokenFile) });
}

/** Where ECS or the EKS Pod Identity agent serves keys. The token goes in the clear only to this machine. */
export function containerUrl(env: NodeJS.ProcessEnv): URL | undefined {
  const relative = env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI;
  const address = relative
    ? `http://169.254.170.2/${relative.replace(/^\//, '')}`
    : env.AWS_CONTAINER_CREDENTIALS_FULL_URI;
  if (!address) return undefined;
  const url = httpUrl(address, 'AWS_CONTAINER_CREDENTIALS_FULL_URI');
  if (url.protocol === 'https:' || CONTAINER_HOSTS.test(url.hostname)) return url;
  throw new AwsFailure('AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, loopback, or the address of ECS or EKS');
}

export async function fromContainer(): Promise<AwsCredentials | undefined> {
  const url = containerUrl(process.env);
  if (!url) return undefined;
  const tokenFile = process.env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE;
  const authorization = tokenFile ? await readToken(tokenFile) : process.env.AWS_CONTAINER_AUTHORIZATION_TOKEN;
  const headers = authorization ? { authorization } : undefined;
  const json = await ask('the container endpoint', { method: 'GET', url, headers, timeoutMs: CONTAINER_TIMEOUT_MS });
  return toCredentials('the container endpoint', () => JSON.parse(json));
}

/** The instance's role through IMDSv2, or undefined where no such service answers. */
export async function fromInstance(): Promise<AwsCredentials | undefined> {
  const { env } = process;
  if (env.AWS_EC2_METADATA_DISABLED?.toLowerCase() === 'true') return undefined;
  const host =
    env.AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE?.toLowerCase() === 'ipv6' ? '[fd00:ec2::254]' : '169.254.169.254';
  const base = httpUrl(env.AWS_EC2_METADATA_SERVICE_ENDPOINT || `http://${host}`, 'AWS_EC2_METADATA_SERVICE_ENDPOINT');
  const at = (path: string): Omit<HttpRequest, 'method'> => ({
    url: new URL(`/latest/${path}`, base),
    timeoutMs: INSTANCE_TIMEOUT_MS,
  });

  let token: string;
  try {
    const headers = { 'x-aws-ec2-metadata-token-ttl-seconds': '60' };
    token = await textOf(await send({ ...at('api/token'), method: 'PUT', headers }));
  } catch (error) {
    if (error instanceof AwsFailure && error.answer && error.passing)
      throw new AwsFailure('the instance metadata service is busy', true);
    return undefined;
  }
  const source = "the instance's metadata service";
  const get = (path: string): Promise<string> =>
    ask(source, {
      ...at(`meta-data/iam/security-credentials/${path}`),
      method: 'GET',
      headers: { 'x-aws-ec2-metadata-token': token },
    });
  const json = await get((await get('')).trim());
  return toCredentials(source, () => JSON.parse(json));
}

/** A profile's `credential_process`: the user's own command line, which prints keys as JSON. */
export async function fromProcess(command: string): Promise<AwsCredentials> {
  const { stdout } = await promisify(exec)(command, { timeout: PROCESS_TIMEOUT_MS }).catch(
    (error: { code?: number }) => {
      throw new AwsFailure(`the profile's credential_process failed (exit code ${error.code})`);
    },
  );
  return toCredentials("the profile's credential_process", () => JSON.parse(stdout));
}
