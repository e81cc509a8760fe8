import type { ServerResponse } from 'node:http';
import type { Caller, Callers } from '../access/callers.js';
import { Refusal } from '../problems.js';

const CONFIRM_MS = 1_000;

/** Why a wait was ended, unless by a `Refusal` of its token. */
export type Interruption = 'client_gone' | 'closing';

interface Wait {
  caller: Caller;
  response: ServerResponse;
  abort: AbortController;
}

/** The requests that stay open: streams, downloads and long polls. */
export class Waits {
  readonly #callers: Callers;
  readonly #maxPerTenant: number;
  readonly #byTenant = new Map<string, Set<Wait>>();
  readonly #timer: NodeJS.Timeout = setInterval(() => this.#confirm(), CONFIRM_MS).unref();
  #closing = false;

  constructor(callers: Callers, maxPerTenant: number) {
    this.#callers = callers;
    this.#maxPerTenant = maxPerTenant;
  }

  get size(): number {
    return [...this.#all()].length;
  }

  /** The signal aborts when the client leaves, its token ends or the gateway closes. */
  begin(caller: Caller, response: ServerResponse): AbortSignal {
    if (response.destroyed) return AbortSignal.abort('client_gone' satisfies Interruption);
    if (this.#closing) return AbortSignal.abort('closing' satisfies Interruption);
    const tenant = caller.baton.tenantName;
    const waits = this.#byTenant.get(tenant) ?? new Set();
    if (waits.size >= this.#maxPerTenant) {
      throw new Refusal('RATE_LIMITED', `This tenant has ${waits.size} streams and long polls open. Close some.`);
    }
    const wait = { caller, response, abort: new AbortController() };
    this.#byTenant.set(tenant, waits.add(wait));
    response.once('close', () => {
      waits.delete(wait);
      if (waits.size === 0) this.#byTenant.delete(tenant);
      wait.abort.abort('client_gone' satisfies Interruption);
    });
    return wait.abort.signal;
  }

  close(): void {
    this.#closing = true;
    clearInterval(this.#timer);
    for (const { response, abort } of this.#all()) {
      // A connection that was kept alive after its answer would keep the server from closing.
      const { socket } = response;
      response.once('finish', () => socket?.destroySoon?.());
      abort.abort('closing' satisfies Interruption);
    }
  }

  *#all(): Generator<Wait> {
    for (const waits of this.#byTenant.values()) yield* waits;
  }

  /** While Redis is away nothing new can be read, so a check that fails for that reason ends nothing. */
  #confirm(): void {
    for (const { caller, abort } of this.#all()) {
      this.#callers.confirm(caller).catch((error: unknown) => error instanceof Refusal && abort.abort(error));
    }
  }
}

/** Runs `work` with a signal that aborts with `signal`, or after `ms`. */
export async function within<Result>(
  signal: AbortSignal,
  ms: number,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const abort = new AbortController();
  const stop = (): void => abort.abort();
  const timer = setTimeout(stop, ms);
  signal.addEventListener('abort', stop);
  if (signal.aborted) stop();
  try {
    return await work(abort.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', stop);
  }
}
