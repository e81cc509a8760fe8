import { BaseCallbackHandler } from '@langchain/core/callbacks/base';
import { fieldsOf, stringOf } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';
import { digestOf } from '../../shared/steps.js';
import { inTool } from './intercept.js';
import { interruptsIn } from './interrupts.js';
import { inModel } from './model-step.js';
import type { GraphRun } from './scope.js';
import type { TurnSaver } from './turn-saver.js';

type Handlers = Required<BaseCallbackHandler>;

/** Follows a run's tasks: it names and admits each, notes its interrupts, and passes on its model's text. */
export class Observer extends BaseCallbackHandler {
  readonly name = 'baton_turn';
  readonly lc_prefer_streaming = true;
  /** Aborts when the run cannot be made durable. */
  readonly refusal = new AbortController();
  readonly #run: GraphRun;
  readonly #saver: TurnSaver;
  /** By the id of a task's outermost run. */
  readonly #tasks = new Map<string, { ns: string; input: unknown }>();
  readonly #running = new Set<string>();

  constructor(run: GraphRun, saver: TurnSaver) {
    super({ raiseError: true, ignoreRetriever: true, ignoreCustomEvent: true });
    this.#run = run;
    this.#saver = saver;
  }

  override async handleChainStart(
    ...[, input, id, , , metadata = {}]: Parameters<Handlers['handleChainStart']>
  ): Promise<void> {
    const ns = stringOf(metadata.langgraph_checkpoint_ns);
    if (ns === undefined || this.#run.completed || this.#running.has(ns)) return;
    this.#running.add(ns);
    this.#tasks.set(id, { ns, input });
    this.#run.taskNames.set(ns, this.#nameOf(ns, metadata));
    if (metadata.langgraph_node === '__start__') return;
    // LangGraph starts an entrypoint before it has stored its input.
    await this.#saver.stored;
    await this.#run.calls.admit();
  }

  override handleChainEnd(_output: unknown, id: string): void {
    this.#running.delete(this.#tasks.get(id)?.ns ?? '');
    this.#tasks.delete(id);
  }

  override handleChainError(error: unknown, id: string): void {
    const [task, raised] = [this.#tasks.get(id), interruptsIn(error)];
    if (task && raised)
      this.#run.interrupts.raiseInTask(raised, task.ns.slice(task.ns.lastIndexOf(':') + 1), task.input);
    this.handleChainEnd(undefined, id);
  }

  override handleLLMNewToken(...[token, , , , , fields]: Parameters<Handlers['handleLLMNewToken']>): void {
    inModel.getStore()?.(stringOf(fieldsOf(fieldsOf(fields?.chunk).message).text) ?? token);
  }

  override handleToolStart(): void {
    if (inTool.getStore() || this.#run.completed) return;
    const problem =
      'it has a tool from a second copy of @langchain/core, which could not be made to run only once. Install one copy, and load it with `import`';
    this.refusal.abort(invalid('graph', problem));
    throw this.refusal.signal.reason;
  }

  override copy(): this {
    return this;
  }

  /** A namespace is its parent task's, the count of the subgraphs before this one if any, and the task's name and id. */
  #nameOf(
    ns: string,
    { langgraph_node: node, langgraph_path: path, langgraph_step: step }: Record<string, unknown>,
  ): string {
    const [, parent = '', count] = /^(.*?)((?:\|\d+)*)\|[^|]*$/s.exec(ns) ?? [];
    // The path of a functional API's task ends in `true`, and its step is its parent's.
    const isCalled = Array.isArray(path) && path.at(-1) === true;
    const place = isCalled ? 0 : Number(step) - (parent === '' ? (this.#saver.mark?.after ?? 0) : 0);
    return digestOf([this.#run.taskNames.get(parent) ?? parent, count, node, path, place]);
  }
}
