import { existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { describe, expect, test } from 'vitest';
import { startRedis } from '../../src/local-redis/index.js';
import { isFree } from '../../src/local-redis/server.js';
import { forkFixture } from '../support/processes.js';
import { findProgram } from '../support/redis-node.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const OWNER = new URL('redis-owner.mjs', import.meta.url);
const portOf = (url: string) => Number(new URL(url).port);

async function command(url: string, name: string, ...args: string[]) {
  const redis = new Redis(url);
  return redis.call(name, ...args).finally(() => redis.disconnect());
}

/** The environment of a machine that has these shell scripts for programs, and nothing else. */
function machine(programs: Record<string, string>) {
  const PATH = scratchFolder();
  for (const [name, script] of Object.entries(programs)) {
    writeFileSync(join(PATH, name), `#!/bin/sh\nPATH=/usr/bin:/bin\n${script}\n`, { mode: 0o755 });
  }
  return { PATH, BATON_CACHE_DIR: scratchFolder(), BATON_NO_DOCKER: '1', TMPDIR: scratchFolder() };
}

const realRedis = async () => `exec '${await findProgram('default')}' "$@"`;
const OLD_REDIS = 'echo Redis server v=6.2.7 sha=0';

test("the user's Redis is handed back, and is neither flushed nor stopped", async () => {
  const theirs = await startStandalone();
  await theirs.client().set('theirs', 'kept');
  const redis = await startRedis({ url: theirs.url });
  await redis.stop();
  expect(await command(redis.url, 'GET', 'theirs')).toBe('kept');
});

test('a persistent Redis has its data after a restart, and its port is free after a stop', async () => {
  const dir = join(scratchFolder(), 'a folder', 'redis');
  const first = await startRedis({ dir, persistent: true });
  await command(first.url, 'SET', 'key', 'kept');
  const port = portOf(first.url);
  await expect(startRedis({ port })).rejects.toMatchObject({ code: 'UNAVAILABLE', reason: 'port_in_use' });
  await first.stop();
  await first.stop();
  const second = await startRedis({ dir, port, persistent: true });
  expect(await command(second.url, 'GET', 'key').finally(second.stop)).toBe('kept');
});

test.concurrent.each(['exit', 'SIGINT', 'SIGKILL'] as const)(
  'after %s of its owner, Redis and its folder are gone',
  async (end) => {
    const env = machine({ 'redis-server': await realRedis() });
    const owner = forkFixture(OWNER, { env });
    const { url } = await owner.next('started');
    expect(await command(url, 'CONFIG', 'GET', 'bind')).toEqual(['bind', '127.0.0.1']);
    expect(readdirSync(env.TMPDIR)).toHaveLength(1);
    if (end === 'exit') owner.send('exit');
    else owner.signal(end);
    await until(async () => (await isFree(portOf(url))) && readdirSync(env.TMPDIR).length === 0);
  },
);

describe('the search', () => {
  /** A conda client that installs the real Redis, once `installers` of them are at work. */
  async function conda(installers: number) {
    const arrivals = scratchFolder();
    return `touch '${arrivals}'/$$
      until [ "$(ls '${arrivals}' | wc -l)" -ge ${installers} ]; do sleep 0.02; done
      until [ "$1" = --prefix ]; do shift; done
      mkdir -p "$2/bin" && cp '${join(machine({ redis: await realRedis() }).PATH, 'redis')}' "$2/bin/redis-server"`;
  }

  test('passes over a Redis that is too old', async () => {
    const env = machine({ 'redis-server': OLD_REDIS, 'valkey-server': await realRedis() });
    expect((await forkFixture(OWNER, { env }).next('started')).source).toMatch(/^valkey-server .* on PATH$/);
  });

  test('leaves one copy when two processes fill the cache at once, and uses it from then on', async () => {
    const env = machine({ micromamba: await conda(2) });
    const racers = await Promise.all([1, 2].map(() => forkFixture(OWNER, { env }).next('started')));
    for (const { url } of racers) expect(await command(url, 'PING')).toBe('PONG');
    expect(readdirSync(env.BATON_CACHE_DIR).sort()).toEqual(['redis', expect.stringMatching(/^redis\./)]);
    const later = await forkFixture(OWNER, { env: { ...env, PATH: scratchFolder() } }).next();
    expect(later).toMatchObject({ type: 'started', source: expect.stringContaining('from conda-forge') });
  });

  test('replaces a copy that was deleted from the cache', async () => {
    const env = machine({ conda: await conda(1) });
    symlinkSync('redis.gone', join(env.BATON_CACHE_DIR, 'redis'));
    await forkFixture(OWNER, { env }).next('started');
    expect(existsSync(join(env.BATON_CACHE_DIR, 'redis/bin/redis-server'))).toBe(true);
  });

  test('ends with what it tried and the command for this system', async () => {
    const env = machine({ 'redis-server': OLD_REDIS, mamba: 'echo no network >&2; exit 1', brew: '' });
    const { code, message } = await forkFixture(OWNER, { env }).next('failed');
    expect(code).toBe('UNAVAILABLE');
    expect(message).toMatch(/version 6\.2\.7.*no network.*\n {2}brew install redis$/s);
    expect(readdirSync(env.BATON_CACHE_DIR)).toEqual([]);
  });
});
