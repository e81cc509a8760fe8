import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { S3Storage } from '../../src/archive/s3.js';
import { openClient } from '../../src/archive/s3-client.js';
import { CredentialCache } from '../../src/archive/s3-credentials.js';
import { parseS3Options } from '../../src/archive/s3-options.js';
import { serveHttp } from '../support/http.js';
import { scratchFolder } from '../support/servers.js';
import { until } from '../support/until.js';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

function setEnv(values: Record<string, string>) {
  for (const [name, value] of Object.entries(values)) vi.stubEnv(name, value);
}

function file(content: string | Buffer) {
  const path = join(scratchFolder(), 'file');
  writeFileSync(path, content);
  return path;
}

describe('addresses', () => {
  /** Where a request would go. The handler is replaced, so nothing is sent. */
  async function addressOf(url: string, region?: string) {
    const credentials = { accessKeyId: 'a', secretAccessKey: 's' };
    const settings = parseS3Options({ url, region, credentials, attempts: 1 });
    const client = await openClient(settings);
    let address: string | undefined;
    client.config.requestHandler = {
      async handle({ protocol, hostname, port, path }) {
        address = `${protocol}//${hostname}${port ? `:${port}` : ''}${path}`;
        return { response: { statusCode: 204, headers: {} } };
      },
    };
    await client.deleteObject({ Bucket: settings.bucket, Key: `${settings.prefix}f` });
    return address;
  }

  test.each([
    ['s3://logs', 'eu-west-1', 'https://logs.s3.eu-west-1.amazonaws.com/f'],
    ['s3://logs//a b/', 'cn-north-1', 'https://logs.s3.cn-north-1.amazonaws.com.cn/a%20b/f'],
    ['s3://my.logs/p', 'us-east-1', 'https://s3.us-east-1.amazonaws.com/my.logs/p/f'],
    ['s3://logs/p?endpoint=http://127.0.0.1:9000/s3/', 'auto', 'http://127.0.0.1:9000/s3/logs/p/f'],
  ])('%s in %s', async (url, region, expected) => {
    expect(await addressOf(url, region)).toBe(expected);
  });

  test('AWS_USE_FIPS_ENDPOINT picks the FIPS host, unless an endpoint is named', async () => {
    setEnv({ AWS_USE_FIPS_ENDPOINT: 'true', AWS_DEFAULT_REGION: 'us-east-2' });
    expect(await addressOf('s3://logs')).toBe('https://logs.s3-fips.us-east-2.amazonaws.com/f');
    expect(await addressOf('s3://logs?endpoint=http://localhost:1')).toBe('http://localhost:1/logs/f');
  });

  test("a profile's endpoint_url gets the bucket in the path, and yields to the environment", async () => {
    const config = `[default]
endpoint_url = http://localhost:1
[profile own]
endpoint_url = http://localhost:1
services = local
[services local]
s3 =
  endpoint_url = http://localhost:2`;
    setEnv({ AWS_CONFIG_FILE: file(config) });
    expect(await addressOf('s3://logs')).toBe('http://localhost:1/logs/f');
    setEnv({ AWS_PROFILE: 'own' });
    expect(await addressOf('s3://logs')).toBe('http://localhost:2/logs/f');
    setEnv({ AWS_ENDPOINT_URL: 'http://localhost:3' });
    expect(await addressOf('s3://logs')).toBe('http://localhost:3/logs/f');
  });

  test('an option wins over the URL, and the URL over the environment', () => {
    const port = (url: string, endpoint?: string) => parseS3Options({ url, endpoint }).endpoint?.port;
    setEnv({ AWS_ENDPOINT_URL: 'http://127.0.0.1:1' });
    expect(port('s3://b')).toBe('1');
    setEnv({ AWS_ENDPOINT_URL_S3: 'http://127.0.0.1:2' });
    expect(port('s3://b')).toBe('2');
    expect(port('s3://b?endpoint=http://127.0.0.1:3')).toBe('3');
    expect(port('s3://b?endpoint=http://127.0.0.1:3', 'http://127.0.0.1:4')).toBe('4');
  });

  test.each([
    's3://',
    's3://key:hunter2@bucket/p',
    's3://bucket/a/../b',
    's3://bucket?secret=hunter2',
    's3://bucket?region=a/b',
    's3://bucket?endpoint=localhost:9000',
    's3://bucket?endpoint=http://key:hunter2@127.0.0.1',
  ])('%s is refused without its secret', (url) => {
    const refusal = { code: 'INVALID_INPUT', message: expect.not.stringContaining('hunter2') };
    expect(() => new S3Storage({ url })).toThrow(expect.objectContaining(refusal));
  });
});

describe('credential sources', () => {
  const issued = (id: string) => ({
    AccessKeyId: id,
    SecretAccessKey: 'hunter2',
    Expiration: new Date(Date.now() + 3_600_000).toISOString(),
  });
  const signerOf = (authorization = '') => /Credential=([^/]+)\/\d+\/([^/]+)/.exec(authorization) ?? [];

  /** Stands in for S3, STS, the container agent and the instance service. Each key's id says how it was obtained. */
  async function cloud() {
    let signature = {};
    const url = await serveHttp(async (request, response) => {
      const { method, headers } = request;
      const form = new URLSearchParams(await text(request));
      const [, id, region] = signerOf(headers.authorization);
      const json = (name: string) => response.end(JSON.stringify({ ...issued(name), Token: 'session' }));
      if (request.url?.startsWith('/sts')) {
        const proof = form.get('Action') === 'AssumeRole' ? id : form.get('WebIdentityToken');
        if (proof === 'stale')
          return response
            .writeHead(400)
            .end(
              '<ErrorResponse><Error><Code>ExpiredTokenException</Code><Message>Too old</Message></Error></ErrorResponse>',
            );
        const keys = {
          ...issued([form.get('RoleArn'), proof, form.get('ExternalId')].filter(Boolean).join('.')),
          SessionToken: 'session',
        };
        const tag = (name: string, inner: string) => `<${name}>${inner}</${name}>`;
        const fields = Object.entries(keys).map(([name, value]) => tag(name, value));
        const action = form.get('Action');
        return response.end(tag(`${action}Response`, tag(`${action}Result`, tag('Credentials', fields.join('')))));
      }
      if (request.url === '/container') return json(`container.${headers.authorization}`);
      if (request.url === '/garbled') return response.end('{"SecretAccessKey":hunter2');
      if (request.url === '/latest/api/token' && method === 'PUT' && headers['x-aws-ec2-metadata-token-ttl-seconds'])
        return response.end('imds');
      if (headers['x-aws-ec2-metadata-token'] === 'imds') {
        if (request.url === '/latest/meta-data/iam/security-credentials/') return response.end('node-role');
        if (request.url === '/latest/meta-data/iam/security-credentials/node-role') return json('instance');
      }
      if (!request.url?.startsWith('/bucket')) return response.writeHead(401).end();
      signature = { id, region, token: headers['x-amz-security-token'] };
      return response.end('<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>');
    });
    setEnv({ AWS_ENDPOINT_URL: url, AWS_ENDPOINT_URL_STS: `${url}/sts`, AWS_EC2_METADATA_SERVICE_ENDPOINT: url });
    async function signed(env: Record<string, string> = {}) {
      setEnv(env);
      await new S3Storage({ url: 's3://bucket' }).list('');
      return signature;
    }
    return { url, signed };
  }

  test('each source wins over those after it', async () => {
    const { url, signed } = await cloud();
    await expect(signed()).rejects.toThrow('found no AWS credentials');
    expect(await signed({ AWS_EC2_METADATA_DISABLED: 'false' })).toEqual({
      id: 'instance',
      region: 'us-east-1',
      token: 'session',
    });
    const ecs = { AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/container`, AWS_CONTAINER_AUTHORIZATION_TOKEN: 'ecs' };
    expect(await signed(ecs)).toMatchObject({ id: 'container.ecs', token: 'session' });
    expect(await signed({ AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file('eks') })).toMatchObject({
      id: 'container.eks',
    });
    expect(await signed({ AWS_CONFIG_FILE: file('[default]\nregion=eu-west-3') })).toMatchObject({
      id: 'container.eks',
      region: 'eu-west-3',
    });
    const keys = file('[default]\naws_access_key_id=file\naws_secret_access_key=s');
    expect(await signed({ AWS_SHARED_CREDENTIALS_FILE: keys })).toEqual({ id: 'file', region: 'eu-west-3' });
    expect(await signed({ AWS_WEB_IDENTITY_TOKEN_FILE: file('jwt'), AWS_ROLE_ARN: 'pod' })).toMatchObject({
      id: 'pod.jwt',
      token: 'session',
    });
    const env = {
      AWS_ACCESS_KEY_ID: 'env\n',
      AWS_SECRET_ACCESS_KEY: 's',
      AWS_SESSION_TOKEN: 't',
      AWS_PROFILE: 'default',
      AWS_REGION: 'sa-east-1',
    };
    expect(await signed(env)).toEqual({ id: 'env', region: 'sa-east-1', token: 't' });
  });

  test('profiles take roles and run commands', async () => {
    const { signed } = await cloud();
    const config = `
      [profile base]
      aws_access_key_id = base
      aws_secret_access_key = s
      role_arn = own
      source_profile = base
      [profile first]
      role_arn = first
      source_profile = base
      [profile second]
      role_arn = second
      source_profile = first
      external_id = x
      [profile pod]
      role_arn = pod
      web_identity_token_file = ${file('jwt')}
      [profile command]
      credential_process = cat ${file(JSON.stringify({ Version: 1, ...issued('command') }))}
      [profile loop]
      role_arn = loop
      source_profile = loop
      [profile sso]
      sso_session = work`;
    setEnv({ AWS_CONFIG_FILE: file(config) });
    const ids = { base: 'own.base', second: 'second.first.base.x', pod: 'pod.jwt', command: 'command' };
    for (const [AWS_PROFILE, id] of Object.entries(ids)) expect(await signed({ AWS_PROFILE })).toMatchObject({ id });
    const failures = { loop: 'a cycle', sso: 'profile sso gave no keys', typo: 'profile typo gave no keys' };
    for (const [AWS_PROFILE, why] of Object.entries(failures))
      await expect(signed({ AWS_PROFILE })).rejects.toThrow(why);
  });

  test('nothing is printed, on Node 20 or when sources overlap, and the environment is left as it was', async () => {
    const { url } = await cloud();
    const program = `
      const { S3Storage } = await import(${JSON.stringify(new URL('../../dist/src/archive/s3.js', import.meta.url))});
      const before = JSON.stringify(process.env);
      await new S3Storage({ url: 's3://bucket' }).list('');
      process.stdout.write(String(before === JSON.stringify(process.env)));`;
    const token = file('token');
    for (const source of [
      { AWS_CONFIG_FILE: file(`[default]\nrole_arn = pod\nweb_identity_token_file = ${token}`) },
      {
        AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/container`,
        AWS_CONTAINER_AUTHORIZATION_TOKEN: 'ecs',
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: token,
      },
    ]) {
      const env = { ...process.env, ...source };
      const output = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], { env });
      expect(output).toEqual({ stdout: 'true', stderr: '' });
    }
  });

  test('a source that fails is named, without its answer, and no other stands in', async () => {
    const { url, signed } = await cloud();
    setEnv({ AWS_EC2_METADATA_DISABLED: 'false' });
    await expect(signed({ AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/garbled` })).rejects.toThrow(
      'the container endpoint gave no keys: its answer is malformed)',
    );
    await expect(signed({ AWS_CONTAINER_CREDENTIALS_FULL_URI: 'no URL' })).rejects.toMatchObject({
      code: 'UNAVAILABLE',
    });
    const AWS_CONFIG_FILE = file('[default]\ncredential_process = echo hunter2 >&2 && exit 1');
    await expect(signed({ AWS_CONFIG_FILE })).rejects.toThrow('default gave no keys: its credential_process failed)');
    await expect(signed({ AWS_WEB_IDENTITY_TOKEN_FILE: file('stale'), AWS_ROLE_ARN: 'pod' })).rejects.toThrow(
      'AWS_ROLE_ARN gave no keys: Too old',
    );
    await expect(signed({ AWS_ACCESS_KEY_ID: 'half' })).rejects.toThrow('only one of');
  });

  test("a pod's keys are renewed before they expire, with its rotated token", async () => {
    const { signed } = await cloud();
    const tokenFile = file('first');
    vi.useFakeTimers({ toFake: ['Date'] });
    await signed({ AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile, AWS_ROLE_ARN: 'pod' });
    let id: string | undefined;
    const endpoint = await serveHttp((request, response) => {
      id = signerOf(request.headers.authorization)[1];
      response.end();
    });
    const storage = new S3Storage({ url: 's3://bucket', endpoint });
    await storage.remove('f');
    expect(id).toBe('pod.first');
    writeFileSync(tokenFile, 'second');
    vi.setSystemTime(Date.now() + 56 * 60_000);
    await until(() => storage.remove('f').then(() => id === 'pod.second'));
  });

  test('keys that state no end are read again after five minutes', async () => {
    const { url } = await cloud();
    const keysNamed = (id: string) => `[default]\naws_access_key_id=${id}\naws_secret_access_key=s`;
    const path = file(keysNamed('first'));
    setEnv({ AWS_SHARED_CREDENTIALS_FILE: path });
    vi.useFakeTimers({ toFake: ['Date'] });
    const { config } = await openClient(parseS3Options({ url: 's3://bucket', endpoint: url }));
    expect(await config.credentials()).toMatchObject({ accessKeyId: 'first' });
    writeFileSync(path, keysNamed('second'));
    vi.setSystemTime(Date.now() + 5 * 60_000);
    await until(async () => (await config.credentials()).accessKeyId === 'second');
  });

  test('callers share one request, and keys outlast an outage of their source until they expire', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const keys = { accessKeyId: 'a', secretAccessKey: 's', expiration: new Date(Date.now() + 3_600_000) };
    const source = vi.fn().mockResolvedValueOnce(keys).mockRejectedValue(new Error('down'));
    const cache = new CredentialCache(source);
    await Promise.all([cache.get(), cache.get()]);
    vi.setSystemTime(Date.now() + 54 * 60_000);
    await cache.get();
    expect(source).toHaveBeenCalledTimes(1);
    vi.setSystemTime(Date.now() + 2 * 60_000);
    expect([await cache.get(), await cache.get()]).toEqual([keys, keys]);
    expect(source).toHaveBeenCalledTimes(2);
    vi.setSystemTime(Date.now() + 5 * 60_000);
    await expect(cache.get()).rejects.toThrow('down');
  });
});
