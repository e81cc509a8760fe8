import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { createToken, type Scope } from '../../src/gateway/access/tokens.js';
import { type StartOptions, startGateway } from '../../src/gateway/server.js';
import type { ConnectOptions } from '../../src/index.js';
import { spawnGuarded } from '../../src/local-redis/guarded.js';
import { deploy } from '../support/deployment.js';
import { until } from '../support/until.js';

export const MAIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));

export interface Ask {
  body?: unknown;
  /** Sent as it is. */
  raw?: string | Buffer;
  headers?: Record<string, string>;
  lease?: string;
  key?: string;
  signal?: AbortSignal;
}

export function clientOf(url: string, token?: string) {
  return async (method: string, path: string, { body, raw, headers, lease, key, signal }: Ask = {}) => {
    const response = await fetch(url + path, {
      method,
      signal,
      body: raw ?? (body === undefined ? undefined : JSON.stringify(body)),
      headers: {
        ...(token && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
        ...(lease && { 'baton-lease': lease }),
        ...(key && { 'idempotency-key': key }),
        ...headers,
      },
    });
    const text = await response.text();
    const isJson = text !== '' && /json(;|$)/.test(response.headers.get('content-type') ?? '');
    return { status: response.status, headers: response.headers, text, json: isJson ? JSON.parse(text) : undefined };
  };
}

/** A deployment of tenant `acme` with a gateway in this process, and `api`, a client with an admin token. */
export async function serve(options: Partial<StartOptions> = {}, shared: ConnectOptions = {}) {
  const deployment = await deploy({ tenant: 'acme', ...shared });
  const another = async (more: Partial<StartOptions> = {}) => {
    const gateway = await startGateway({
      baton: await deployment.join({ tenant: 'default' }),
      port: 0,
      ...options,
      ...more,
    });
    onTestFinished(gateway.close);
    return gateway;
  };
  const gateway = await another();
  const tokenFor = async (scope: Scope, tenant = 'acme') =>
    (await createToken(deployment.baton.tenant(tenant), { scope })).token;
  const token = await tokenFor('admin');
  return { ...deployment, gateway, url: gateway.url, token, tokenFor, another, api: clientOf(gateway.url, token) };
}

/** A program that ends with the test. */
export function start(command: string, args: string[], env: object) {
  const program = spawnGuarded(command, args, { env: { ...process.env, ...env } });
  onTestFinished(async () => void (await program.stop('SIGKILL')));
  return program;
}

/** `baton gateway` in a process of its own. */
export async function spawnGateway(env: object, ...flags: string[]) {
  const program = start(process.execPath, [MAIN, 'gateway', '--port', '0', ...flags], env);
  const [url] = await until(() => /http:\/\/127\.0\.0\.1:\d+/.exec(program.output()));
  return { ...program, url };
}

export const note = (n: number, text = '') => ({ type: 'note', n, text });
export const seqsOf = (records: { seq: number }[]) => records.map(({ seq }) => seq);
export const range = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, at) => first + at);

export function untilStatus(status: number, call: () => Promise<{ status: number }>) {
  return until(async () => (await call()).status === status, { intervalMs: 50, what: `status ${status}` });
}
