import { join } from 'node:path';
import { type Fixture, forkFixture } from '../support/processes.js';
import { type FaultProxy, startProxy } from '../support/proxy.js';
import type { Servers } from './servers.js';

const START_MS = 90_000;

/** A place in the fleet, which one process after another fills. It has a proxy of its own before each Redis node. */
export class Seat {
  process!: Fixture;
  /** The output of processes that ended without being told to. */
  readonly crashes: string[] = [];
  /** Whether a fault has the process now. */
  taken = false;
  #generation = 0;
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
    const name = `${this.name}-${++this.#generation}`;
    const process = forkFixture(this.program, { args: [JSON.stringify({ ...this.settings, name })] });
    this.process = process;
    void process.exited.then(() => this.#dismissed.has(process) || this.crashes.push(`${name}: ${process.output()}`));
    await process.next('ready', START_MS);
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
