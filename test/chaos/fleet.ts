import { join } from 'node:path';
import { type Fixture, forkFixture } from '../support/processes.js';
import { type FaultProxy, startProxy } from '../support/proxy.js';
import type { Json } from './checker/evidence.js';
import type { Servers } from './servers.js';

const START_MS = 90_000;

/** Has the auditor take one of its steps, and resolves its answer. */
export type Auditor = (step: string, options?: object) => Promise<Json>;

/** A place in the fleet, which one process after another fills. It has a proxy of its own before each Redis node. */
export class Seat {
  process!: Fixture;
  /** The output of processes that ended without being told to. */
  readonly crashes: string[] = [];
  /** Whether a fault has the process now. */
  taken = false;
  readonly #processes: Fixture[] = [];
  #dismissed = new Set<Fixture>();

  private constructor(
    readonly name: string,
    readonly proxies: FaultProxy[],
    private readonly program: string,
    private readonly settings: object,
  ) {}

  static async open(name: string, programs: string, servers: Servers, settings: object): Promise<Seat> {
    const proxies: FaultProxy[] = [];
    for (const node of servers.nodes) proxies.push(await startProxy(node.url));
    const route = servers.route((node) => proxies[servers.nodes.indexOf(node)].port);
    return new Seat(name, proxies, join(programs, `${name.replace(/\d+$/, '')}.mjs`), { ...settings, route });
  }

  async start(): Promise<void> {
    const name = `${this.name}-${this.#processes.length + 1}`;
    const process = forkFixture(this.program, { args: [JSON.stringify({ ...this.settings, name })] });
    this.process = process;
    this.#processes.push(process);
    void process.exited.then(() => this.#dismissed.has(process) || this.crashes.push(`${name}: ${process.output()}`));
    await process.next('ready', START_MS);
  }

  /** How often its processes have sent a message. */
  count(message: string): number {
    return this.#processes.flatMap(({ messages }) => messages).filter((each) => each === message).length;
  }

  /** SIGTERM gives the process a few seconds to drain, as Kubernetes would. */
  async end(signal: 'SIGKILL' | 'SIGTERM' = 'SIGKILL'): Promise<void> {
    const { process } = this;
    this.#dismissed.add(process);
    process.signal(signal);
    const timer = setTimeout(process.stop, 5_000);
    await process.exited;
    clearTimeout(timer);
  }
}
