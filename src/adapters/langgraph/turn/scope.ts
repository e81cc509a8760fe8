import { ensureConfig, type RunnableConfig } from '@langchain/core/runnables';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import type { Turn } from '../../../index.js';
import { StepKeys } from '../../shared/steps.js';
import { Logged } from '../logged.js';
import { Interrupts } from './interrupts.js';

type Step = Turn['adapterCalls']['step'];

/** What the steps of one run of a turn's handler share. */
export class GraphRun {
  readonly turn: Turn;
  readonly calls: Turn['adapterCalls'];
  readonly repeatableTools: readonly string[];
  readonly interrupts = new Interrupts();
  /** By namespace, a name for each task that has started. Unlike a task's id it does not depend on a checkpoint's. */
  readonly taskNames = new Map<string, string>();
  /** LangGraph may end while tools are still running. */
  readonly runningTools = new Set<Promise<unknown>>();
  readonly modelErrors = new Set<unknown>();
  readonly toolErrors = new Set<unknown>();
  /** The graph has its output. A call that a node has put off until now is outside the turn. */
  completed = false;
  readonly #steps = new Map<string, ReturnType<Step>>();

  constructor(turn: Turn, repeatableTools: readonly string[]) {
    this.turn = turn;
    this.calls = turn.adapterCalls;
    this.repeatableTools = repeatableTools;
  }

  /** A node may run more than once in one run of the handler, in which the turn takes each key only once. */
  step(step: Parameters<Step>[0]): ReturnType<Step> {
    const made = this.#steps.get(step.key) ?? this.calls.step(step);
    this.#steps.set(step.key, made);
    return made;
  }
}

/** The graph itself, or the inside of one call of a tool. It travels in LangChain's config. */
export class Scope {
  readonly run: GraphRun;
  /** The key of that call. */
  readonly under: string | undefined;
  /** The object in which LangChain gave that call to the tool. */
  readonly toolCall: unknown;
  readonly logged: Logged;
  readonly #keys = new Map<string, StepKeys>();

  constructor(run: GraphRun, under?: string, toolCall?: unknown) {
    this.toolCall = toolCall;
    this.run = run;
    this.under = under;
    this.logged = new Logged(under === undefined ? undefined : true);
  }

  /** Each task counts its own steps, since a run that resumes skips the tasks that have finished. */
  keysOf({ configurable }: RunnableConfig): StepKeys {
    const ns = String(configurable?.checkpoint_ns);
    const keys = this.#keys.get(ns) ?? new StepKeys(`${this.under} ${this.run.taskNames.get(ns) ?? ns}`);
    this.#keys.set(ns, keys);
    return keys;
  }

  /** For those who log their config. */
  toJSON(): undefined {
    return undefined;
  }
}

export const scopeOf = ({ configurable }: RunnableConfig): Scope | undefined => configurable?.__baton_scope;

/** For a call in a turn, its scope and its whole config: with its task's `configurable`, also where it gave one of its own. */
export function placeOfCall(given: RunnableConfig | undefined): { scope: Scope; config: RunnableConfig } | undefined {
  const ambient: RunnableConfig = AsyncLocalStorageProviderSingleton.getRunnableConfig() ?? {};
  const scope = scopeOf(given ?? {}) ?? scopeOf(ambient);
  if (!scope || scope.run.completed) return undefined;
  const config = ensureConfig(given);
  if (scopeOf(config)) return { scope, config };
  return { scope, config: { ...config, configurable: { ...ambient.configurable, ...config.configurable } } };
}
