// Host processes on this machine, for the examples that kill them. None of this is needed in a real deployment.
import { fork, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { connect } from 'agent-baton';

const require = createRequire(import.meta.url);
/** The file that `npx baton` runs. */
export const BATON = join(
  require.resolve('agent-baton/package.json'),
  '..',
  require('agent-baton/package.json').bin.baton,
);

/** Runs `baton up` in the folder, which starts a Redis and the workers. */
async function batonUp(cwd, settings) {
  const args = [BATON, 'up', '--no-gateway', '--redis-port', '0', '--json'];
  const env = { ...process.env, ...settings };
  const child = spawn(process.execPath, args, { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  const stop = () => child.kill() && exited;
  process.once('exit', stop);
  let json = '';
  for await (const line of createInterface(child.stdout)) {
    json += line;
    if (line === '}') return { url: JSON.parse(json).redis, stop };
  }
  throw new Error('`baton up` ended before it had started Redis');
}

/** In a host process: connects, and gives a way to tell the person watching what happens. */
export async function joinFleet() {
  const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace, HOST_NAME: host } = process.env;
  const baton = await connect({ redis, archive, namespace, host });
  process.once('disconnect', () => baton.close());
  return { baton, say: (text) => process.connected && process.send(text) };
}

/** Runs `story` with a Redis (yours, if BATON_REDIS_URL is set) and a folder, and cleans up after it. */
export async function withFleet(story) {
  const folder = mkdtempSync(join(tmpdir(), 'baton-example-'));
  const {
    BATON_REDIS_URL: url,
    BATON_ARCHIVE = join(folder, 'archive'),
    BATON_NAMESPACE = basename(folder),
  } = process.env;
  const archive = BATON_ARCHIVE.includes('://') ? BATON_ARCHIVE : resolve(BATON_ARCHIVE);
  const redis = url ? { url } : await batonUp(folder, { BATON_ARCHIVE: archive, BATON_NAMESPACE });
  const env = { BATON_REDIS_URL: redis.url, BATON_ARCHIVE, BATON_NAMESPACE };
  const baton = await connect({ redis: redis.url, archive: BATON_ARCHIVE, namespace: BATON_NAMESPACE });
  const hosts = new Map();
  const news = new EventEmitter();
  const heard = [];

  /** Resolves once the host has said anything. */
  function start(name, file, args = []) {
    const child = fork(file, args, { env: { ...process.env, ...env, HOST_NAME: name } });
    hosts.set(name, { child, exited: once(child, 'exit') });
    child.on('message', (text) => {
      console.log(`${name}: ${text}`);
      heard.push({ name, text });
      news.emit('heard');
    });
    child.on('exit', (code) => code && news.emit('error', new Error(`${name} exited with code ${code}`)));
    return once(child, 'message');
  }

  /** Resolves the name of the first host that has said something like this. */
  async function whoSays(pattern) {
    for (;;) {
      const said = heard.find(({ text }) => pattern.test(text));
      if (said) return said.name;
      await once(news, 'heard');
    }
  }

  async function stop(name, { kill = false } = {}) {
    const { child, exited } = hosts.get(name);
    hosts.delete(name);
    if (kill) child.kill('SIGKILL');
    else if (child.connected) child.disconnect();
    await exited;
  }
  const stopAll = () => Promise.all([...hosts.keys()].map((name) => stop(name)));

  try {
    await story({ baton, folder, env, start, whoSays, stop, stopAll });
  } finally {
    await stopAll();
    await baton.close();
    await redis.stop?.();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
