import type { OfferScope } from '../../store/offers.js';
import type { Writer } from '../log/log.js';
import { OfferFinder } from './finder.js';

/** How long a finder outlives its last claim, since the program that made it will be back. */
const LINGER_MS = 30_000;

interface Shared {
  scope: OfferScope;
  finder: OfferFinder;
  users: number;
  timer?: NodeJS.Timeout;
}

/** One finder for all the claims that a process makes for other programs on one pool, however many wait. */
export class SharedFinders {
  readonly #runtime: Writer;
  readonly #shared = new Map<string, Shared>();

  constructor(runtime: Writer) {
    this.#runtime = runtime;
  }

  get scopes(): OfferScope[] {
    return [...this.#shared.values()].map(({ scope }) => scope);
  }

  async use<Result>(scope: OfferScope, work: (finder: OfferFinder) => Promise<Result>): Promise<Result> {
    const key = JSON.stringify([scope.pool, scope.agent, scope.tenants]);
    const shared = this.#shared.get(key) ?? { scope, finder: new OfferFinder(this.#runtime, scope), users: 0 };
    this.#shared.set(key, shared);
    clearTimeout(shared.timer);
    shared.users++;
    try {
      return await work(shared.finder);
    } finally {
      if (--shared.users === 0) shared.timer = setTimeout(() => void this.#stop(key), LINGER_MS).unref();
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#shared.keys()].map((key) => this.#stop(key)));
  }

  async #stop(key: string): Promise<void> {
    const shared = this.#shared.get(key);
    this.#shared.delete(key);
    await shared?.finder.stop();
  }
}
