import type {
  AgentInputItem,
  RunContext,
  RunContextAwareSession,
  SessionHistoryRewriteArgs,
  SessionHistoryRewriteAwareSession,
  SessionHistoryTransactionArgs,
  SessionHistoryTransactionAwareSession,
} from '@openai/agents';
import type { Baton, SessionEvent } from '../../index.js';
import { Mirror } from '../shared/mirror.js';
import { rebuild, remainder } from '../shared/remainder.js';
import { by, compactionEvent } from './events.js';
import { type History, mutationEvent, type Tokens } from './history.js';
import { Journal } from './journal.js';

export type Edit = (history: History) => SessionEvent[];

/** The SDK's `Session`, over whatever holds the history. Each change is stored whole or not at all. */
export abstract class HistorySession
  implements RunContextAwareSession, SessionHistoryRewriteAwareSession, SessionHistoryTransactionAwareSession
{
  /** Items have no usage, so the tokens come from the run's context. */
  readonly acceptsRunContext = true;
  readonly #id: string;
  readonly #counted = new WeakMap<RunContext, Tokens>();

  constructor(id: string) {
    this.#id = id;
  }

  protected abstract look(): Promise<History>;
  protected abstract edit(edit: Edit): Promise<void>;

  async getSessionId(): Promise<string> {
    return this.#id;
  }

  async getItems(limit = Infinity, context?: RunContext): Promise<AgentInputItem[]> {
    if (context?.usage.requests === 0) this.#counted.set(context, { input: 0, output: 0 });
    const { items } = await this.look();
    return structuredClone(limit > 0 ? items.slice(-limit) : []);
  }

  async addItems(items: AgentInputItem[], context?: RunContext): Promise<void> {
    // The caller may change its items while earlier writes end.
    const given = rebuild(remainder(items, undefined), undefined) as AgentInputItem[];
    await this.#editCounting(context, (history) => history.adding(given));
  }

  async popItem(): Promise<AgentInputItem | undefined> {
    let last: AgentInputItem | undefined;
    await this.edit((history) => {
      last = history.items.at(-1);
      return last ? [history.retracting(1)] : [];
    });
    return structuredClone(last);
  }

  /** The log keeps the items. To erase them, delete the Baton session. */
  async clearSession(): Promise<void> {
    await this.edit((history) => [{ ...history.retracting(history.items.length), cleared: true }]);
  }

  async replaceHistoryWithCompaction(items: AgentInputItem[], context?: RunContext): Promise<void> {
    const event = compactionEvent(items);
    await this.#editCounting(context, () => [event]);
  }

  async applyHistoryTransaction(args: SessionHistoryTransactionArgs, context?: RunContext): Promise<void> {
    await this.#editCounting(context, (history) => history.transacting(args));
  }

  async applyHistoryMutations({ mutations }: SessionHistoryRewriteArgs): Promise<void> {
    const events = mutations.map(mutationEvent);
    await this.edit(() => events);
  }

  /** Adds the tokens that the run has used since it last wrote. */
  async #editCounting(context: RunContext | undefined, edit: Edit): Promise<void> {
    if (!context) return this.edit(edit);
    const run = { input: context.usage.inputTokens, output: context.usage.outputTokens };
    let written = false;
    await this.edit((history) => {
      const events = edit(history);
      // A run that began elsewhere brings along the tokens that were stored when it paused.
      const counted = this.#counted.get(context) ?? history.tokens;
      const usage = { input: Math.max(0, run.input - counted.input), output: Math.max(0, run.output - counted.output) };
      written = events.length > 0 && usage.input + usage.output > 0;
      return written ? [...events, { type: 'llm_response', content: [], sidechain: true, usage, run, by }] : events;
    });
    if (written) this.#counted.set(context, run);
  }
}

/** For `new BatonSession`. */
export interface BatonSessionOptions {
  /** The Baton session's id. It is created by the first write. */
  sessionId: string;
  /** The project to create it in. */
  project?: string;
}

/** A `Session` for OpenAI Agents. Runs that overlap both append: use `LeasedSession` to have one at a time. */
export class BatonSession extends HistorySession {
  readonly #mirror: Mirror<Journal>;
  readonly #create: () => Promise<unknown>;

  constructor(baton: Baton, { sessionId: id, project }: BatonSessionOptions) {
    super(id);
    this.#mirror = new Mirror(baton.session(id), () => new Journal());
    this.#create = () => baton.open({ id, project });
  }

  protected look(): Promise<History> {
    return this.#mirror.read(({ history }) => history);
  }

  protected edit(edit: Edit): Promise<void> {
    return this.#mirror.write({ create: this.#create }, ({ history }) => ({ events: edit(history) }));
  }
}
