import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { BATON, withFleet } from '../local-fleet.mjs';
import { README } from './script.mjs';

const HOST = new URL('host.mjs', import.meta.url);
const HOSTS = ['host-1', 'host-2', 'host-3'];
const { values: flags } = parseArgs({ options: { manual: { type: 'boolean' }, keep: { type: 'string' } } });

const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8', stdio: 'pipe' });

/** A remote with one commit, and a clone for each host. */
function makeRepositories(folder, remote) {
  git(folder, 'init', '--initial-branch=main', 'seed');
  writeFileSync(join(folder, 'seed/README.md'), README);
  git(join(folder, 'seed'), 'add', '.');
  git(
    join(folder, 'seed'),
    '-c',
    'user.name=Example',
    '-c',
    'user.email=example@localhost',
    'commit',
    '--no-gpg-sign',
    '-m',
    'Begin',
  );
  git(folder, 'clone', '--bare', 'seed', remote);
  for (const host of HOSTS) git(folder, 'clone', remote, host);
}

await withFleet(async ({ baton, folder, env, start, stop, stopAll, whoSays }) => {
  const remote = flags.keep ? resolve(flags.keep) : join(folder, 'remote.git');
  makeRepositories(folder, remote);
  const startHosts = (lead) =>
    Promise.all(HOSTS.map((host) => start(host, HOST, [host === lead ? 'leads' : 'coders', join(folder, host)])));
  await baton.project().configure({ publishTo: 'main' });
  const session = await baton.create({ id: 'blog-tools', pool: 'leads', lifecycle: 'coder' });

  /** Waits until the session is as wanted, and nobody holds it. */
  async function until(wanted) {
    for (; ; await sleep(50)) {
      const info = await session.info();
      if (wanted(info) && !info.holder && !info.pendingInput) return;
      if (info.status === 'failed' || info.state === 'abandoned')
        throw new Error(`The session has ended as ${info.state}`);
    }
  }

  /** The person's part, on the command line. */
  function answer(choice) {
    const args = ['answer', session.id, choice];
    const settings = Object.entries(env).map(([name, value]) => `${name}='${value}'`);
    console.log(
      flags.manual
        ? `In another terminal: ${settings.join(' ')} node ${BATON} ${args.join(' ')}`
        : `$ baton ${args.join(' ')}`,
    );
    if (!flags.manual) execFileSync(process.execPath, [BATON, ...args], { env: { ...process.env, ...env } });
  }

  await startHosts('host-1');
  await session.send({ type: 'user_input', content: 'We need slugs and excerpts' });
  await until(({ question }) => question?.id === 'contract');
  answer('confirm');
  await until(({ state }) => state === 'running' || state === 'needs_approval');

  const victim = await whoSays(/is halfway/);
  await stop(victim, { kill: true });
  console.log(`${victim} is killed`);
  await until(({ state }) => state === 'needs_approval');

  await stopAll();
  console.log('Every host has stopped. They start again, with the lead on another.');
  await startHosts('host-3');
  answer('approve');
  await until(({ state }) => state === 'merged');
  console.log(`\n${git(remote, 'log', '--first-parent', '--name-status', '--format=%s', 'main')}`);
});
