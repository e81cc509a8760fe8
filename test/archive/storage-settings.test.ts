import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { CredentialCache } from '../../src/archive/aws-credentials.js';
import { containerUrl } from '../../src/archive/aws-roles.js';
import { S3Storage } from '../../src/archive/s3.js';
import { parseAddress, urlOf } from '../../src/archive/s3-address.js';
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
  test.each([
    ['s3://logs', 'eu-west-1', 'https://logs.s3.eu-west-1.amazonaws.com/f'],
    ['s3://logs//a b/', 'cn-north-1', 'https://logs.s3.cn-north-1.amazonaws.com.cn/a%20b/f'],
    ['s3://my.logs/p', 'us-east-1', 'https://s3.us-east-1.amazonaws.com/my.logs/p/f'],
    ['s3://logs/p?endpoint=http://127.0.0.1:9000/s3/', 'auto', 'http://127.0.0.1:9000/s3/logs/p/f'],
  ])('%s in %s', (url, region, expected) => {
    const address = parseAddress({ url });
    expect(urlOf(address, region, `${address.prefix}f`).href).toBe(expected);
  });

  test('an option wins over the URL, and the URL over the environment', () => {
    const port = (url: string, endpoint?: string) => parseAddress({ url, endpoint }).endpoint?.port;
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

  test("the container endpoint is ECS's, EKS's, loopback or https", () => {
    const full = (uri: string) => containerUrl({ AWS_CONTAINER_CREDENTIALS_FULL_URI: uri })?.href;
    expect(containerUrl({ AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: '/v2/x' })?.href).toBe('http://169.254.170.2/v2/x');
    for (const uri of ['http://169.254.170.23/v1', 'http://[fd00:ec2::23]/v1', 'https://keys.invalid/'])
      expect(full(uri)).toBe(uri);
    expect(() => full('http://keys.invalid/')).toThrow('must use https');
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
      if (request.url === '/sts') {
        const proof = form.get('Action') === 'AssumeRole' ? id : form.get('WebIdentityToken');
        if (proof === 'stale') return response.writeHead(400).end('<Error><Code>ExpiredTokenException</Code></Error>');
        const keys = {
          ...issued([form.get('RoleArn'), proof, form.get('ExternalId')].filter(Boolean).join('.')),
          SessionToken: 'session',
        };
        return response.end(
          Object.entries(keys)
            .map(([name, value]) => `<${name}>${value}</${name}>`)
            .join('\n'),
        );
      }
      if (request.url === '/container') return json(`container.${headers.authorization}`);
      if (request.url === '/garbled') return response.end('{"SecretAccessKey":hunter2');
      if (request.url === '/latest/api/token' && method === 'PUT' && headers['x-aws-ec2-metadata-token-ttl-seconds'])
        return response.end('imds');
      if (headers['x-aws-ec2-metadata-token'] === 'imds') {
        if (request.url === '/latest/meta-data/iam/security-credentials/') return response.end('node-role');
        if (request.url === '/latest/meta-data/iam/security-credentials/node-role') return json('instance');
      }
      if (!request.url?.startsWith('/bucket/')) return response.writeHead(401).end();
      signature = { id, region, token: headers['x-amz-security-token'] };
      return response.end('<ListBucketResult></ListBucketResult>');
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
    expect(await signed({ AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file('eks\n') })).toMatchObject({
      id: 'container.eks',
    });
    expect(await signed({ AWS_CONFIG_FILE: file('[default]\nregion=eu-west-3') })).toMatchObject({
      id: 'container.eks',
      region: 'eu-west-3',
    });
    const keys = file('[default]\naws_access_key_id=file\naws_secret_access_key=s');
    expect(await signed({ AWS_SHARED_CREDENTIALS_FILE: keys })).toEqual({ id: 'file', region: 'eu-west-3' });
    expect(await signed({ AWS_WEB_IDENTITY_TOKEN_FILE: file('jwt\n'), AWS_ROLE_ARN: 'pod' })).toMatchObject({
      id: 'pod.jwt',
      token: 'session',
    });
    const env = {
      AWS_ACCESS_KEY_ID: 'env\n',
      AWS_SECRET_ACCESS_KEY: 's',
      AWS_SESSION_TOKEN: 't',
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
    const failures = { loop: 'its own source', sso: 'export-credentials', typo: 'neither of the shared files' };
    for (const [AWS_PROFILE, why] of Object.entries(failures))
      await expect(signed({ AWS_PROFILE })).rejects.toThrow(why);
  });

  test.each(['utf8', 'utf16le'] as const)(
    'a shared file reads the same with a BOM, CRLF, quotes and comments, in %s',
    async (encoding) => {
      const { signed } = await cloud();
      const lines = [
        '\uFEFF[ default ] # mine',
        '',
        'region = "eu-west-1" ; near',
        's3 =',
        '  region = nested',
        'AWS_ACCESS_KEY_ID = a#b',
        'aws_secret_access_key=s==',
      ];
      const AWS_CONFIG_FILE = file(Buffer.from(lines.join('\r\n'), encoding));
      expect(await signed({ AWS_CONFIG_FILE })).toEqual({ id: 'a#b', region: 'eu-west-1' });
    },
  );

  test('a source that fails is named, without its answer, and no other stands in', async () => {
    const { url, signed } = await cloud();
    setEnv({ AWS_EC2_METADATA_DISABLED: 'false' });
    await expect(signed({ AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/garbled` })).rejects.toThrow(
      '(the container endpoint gave an answer without keys)',
    );
    await expect(signed({ AWS_WEB_IDENTITY_TOKEN_FILE: file('stale'), AWS_ROLE_ARN: 'pod' })).rejects.toThrow(
      'ExpiredTokenException',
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
