import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { type Guarded, lastLines, spawnGuarded } from '../../local-redis/guarded.js';
import { BatonError } from '../../util/errors.js';
import { type Settings, VARIABLES } from '../settings.js';
import type { News, Order, Reply, Setup, Write } from './protocol.js';

/** Four, so that two are left to choose from when one is dead and one is paused, and two after the second kill. */
const HOSTS = ['host-a', 'host-b', 'host-c', 'host-d'];
const WORKER = 'worker';
/** How long the demo waits without any news before it gives up. */
const PATIENCE_MS = 60_000;
const POLL_MS = 5;

export type Heard = News & { host: string };

const programAt = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** The demo's processes, and all that they have reported. */
export class Fleet {
  /** Those that are alive. */
  readonly hosts: string[] = [...HOSTS];
  readonly news: Heard[] = [];
  readonly #writes = new Map<string, Write>();
  readonly #processes = new Map<string, Guarded>();
  readonly #signal: AbortSignal;
  #orders = 0;
  #crash: BatonError | undefined;

  constructor(setup: Setup, folder: string, signal: AbortSignal, onNews: (news: Heard) => void) {
    this.#signal = signal;
    const settings: Settings = { ...(setup.options as Settings), tenant: 'default' };
    const variables = Object.entries(VARIABLES).map(([key, name]) => [name, settings[key as keyof Settings] ?? '']);
    const env = { ...process.env, ...Object.fromEntries(variables) };
    const worker = [programAt('../main.js'), 'worker', '--flush-ms', '500'];
    this.#watch(WORKER, spawnGuarded(process.execPath, worker, { cwd: folder, env }));
    for (const host of HOSTS) {
      const guarded = spawnGuarded(process.execPath, [programAt('./host.js')], {
        stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      });
      this.#watch(host, guarded);
      guarded.child.on('message', (news: News) => {
        this.#record({ ...news, host });
        onNews({ ...news, host });
      });
    }
  }

  get writes(): Write[] {
    return [...this.#writes.values()];
  }

  /** By name. */
  get pids(): Record<string, number | undefined> {
    return Object.fromEntries([...this.#processes].map(([name, { child }]) => [name, child.pid]));
  }

  /** Gives an order that may be refused. */
  async ask(host: string, order: Order): Promise<Reply> {
    const [id, from] = [++this.#orders, this.news.length];
    this.#processes.get(host)?.child.send({ id, order });
    const matches = (news: Heard): boolean => news.type === 'reply' && news.order === id;
    return ((await this.next(`${host} to ${order.type}`, matches, from)) as Heard & { type: 'reply' }).reply;
  }

  /** Gives an order that must succeed. */
  async order(host: string, order: Order): Promise<void> {
    const { code, message } = await this.ask(host, order);
    if (code) throw new BatonError('UNAVAILABLE', `${host} could not ${order.type}: ${message}`);
  }

  /** The first news that matches, from a place in `news` on. */
  async next(what: string, matches: (news: Heard) => boolean, from: number): Promise<Heard> {
    for (let index = from, heardAt = performance.now(); ; ) {
      this.#signal.throwIfAborted();
      if (this.#crash) throw this.#crash;
      if (index < this.news.length) heardAt = performance.now();
      for (; index < this.news.length; index++)
        if (matches(this.news[index] as Heard)) return this.news[index] as Heard;
      if (performance.now() - heardAt > PATIENCE_MS)
        throw new BatonError('UNAVAILABLE', `The demo waited ${PATIENCE_MS / 1000} s for ${what}.`);
      await sleep(POLL_MS);
    }
  }

  signal(host: string, signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#processes.get(host)?.child.kill(signal);
  }

  async kill(host: string): Promise<void> {
    this.hosts.splice(this.hosts.indexOf(host), 1);
    await this.#end(host, 'SIGKILL');
  }

  /** The hosts have nothing to finish, and the worker may be in the middle of a file. */
  async stop(): Promise<void> {
    await Promise.all(
      [...this.#processes.keys()].map((name) => this.#end(name, name === WORKER ? 'SIGTERM' : 'SIGKILL')),
    );
  }

  async #end(name: string, signal: NodeJS.Signals): Promise<void> {
    const guarded = this.#processes.get(name);
    this.#processes.delete(name);
    await guarded?.stop(signal);
  }

  #watch(name: string, guarded: Guarded): void {
    this.#processes.set(name, guarded);
    void guarded.exited.then(({ code, signal }) => {
      if (!this.#processes.has(name)) return;
      const message = `The demo's ${name} ended by itself (${signal ?? `exit ${code}`}). ${lastLines(guarded.output())}`;
      this.#crash ??= new BatonError('UNAVAILABLE', message);
    });
  }

  #record(news: Heard): void {
    if (news.type === 'asked') {
      const { host, session, digests } = news;
      this.#writes.set(`${host} ${news.write}`, { host, session, digests, outcome: 'unknown' });
    } else if (news.type === 'told') {
      const { outcome, firstSeq } = news;
      Object.assign(this.#writes.get(`${news.host} ${news.write}`) ?? {}, { outcome, firstSeq });
    }
    this.news.push(news);
  }
}
