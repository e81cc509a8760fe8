import { expect } from 'vitest';
import { deploy } from '../support/deployment.js';
import { type Fixture, forkFixture } from '../support/processes.js';
import { scratchFolder } from '../support/servers.js';
import { until } from '../support/until.js';

/** A program beside the tests. Of this process's environment it inherits only PATH. */
export function startHost(path: string, env: NodeJS.ProcessEnv, ...args: string[]): Fixture {
  const cleared = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
  const quiet = { LANGSMITH_TRACING: 'false', OPENAI_AGENTS_DISABLE_TRACING: '1' };
  const folder = scratchFolder();
  return forkFixture(new URL(path, import.meta.url), {
    args,
    cwd: folder,
    env: { ...cleared, PATH: process.env.PATH, HOME: folder, ...quiet, ...env },
  });
}

/** Lets waiting hosts go at the same moment, and gives the one that got the session once the others are refused. */
export async function race(hosts: Fixture[]): Promise<Fixture> {
  await Promise.all(hosts.map((host) => host.next('ready', 50_000)));
  for (const host of hosts) host.send('go');
  const answers = await Promise.all(hosts.map((host) => host.next((said) => said === 'acquired' || said.refused)));
  expect(answers.filter((answer) => answer !== 'acquired')).toEqual(
    hosts.slice(1).map(() => ({ refused: 'LEASE_HELD' })),
  );
  return hosts[answers.indexOf('acquired')] as Fixture;
}

/** What an example prints. */
export async function runExample(name: string): Promise<string> {
  const example = startHost(`../../examples/${name}/main.mjs`, (await deploy()).env);
  expect((await example.exited).code, example.output()).toBe(0);
  return example.output();
}

/** Takes the session from its holder, which has not been told. */
export async function seize(session) {
  const { ownerVersion } = await session.info();
  await session.handoff({
    expectedOwnerVersion: ownerVersion,
    to: { actor: { kind: 'user', id: 'operator' } },
    force: true,
  });
}

/** Kills a host where it hangs, lets two more race for its session, and waits for the winner's result. */
export async function killAndResume(program: string, { baton, env }, more: NodeJS.ProcessEnv = {}) {
  const [first, ...rivals] = ['first', 'next', 'next'].map((role) => startHost(program, { ...env, ...more }, role));
  await race([first]);
  await first.next('hanging', 50_000);
  await first.stop();
  const session = baton.session('job');
  await until(async () => (await session.info()).holder === null);
  const winner = await race(rivals);
  const { result } = await winner.next('done', 50_000);
  await Promise.all(rivals.map((host) => host.stop()));
  const ran = (host: Fixture) => host.messages.flatMap((message) => message.ran ?? []);
  return { session, result, ran: [first, winner, ...rivals.filter((host) => host !== winner)].map(ran) };
}
