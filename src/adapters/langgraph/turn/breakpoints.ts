import type { RunnableConfig } from '@langchain/core/runnables';
import type { StateSnapshot } from '@langchain/langgraph';
import type { ToolCall } from '../../../index.js';
import { fieldsOf } from '../../../util/objects.js';
import { unansweredCallsIn } from './unanswered.js';

/** What the handler uses of a compiled graph. */
export interface Compiled {
  checkpointer?: unknown;
  channels: Record<string, unknown>;
  outputChannels: unknown;
  interruptBefore?: '*' | string[];
  interruptAfter?: '*' | string[];
  getState(config: RunnableConfig): Promise<StateSnapshot>;
  getSubgraphs(namespace?: string, recurse?: boolean): Iterable<[string, Compiled]>;
}

/** A checkpoint at which `interruptBefore` or `interruptAfter` stops a graph. */
export interface Breakpoint {
  checkpoint: string;
  /** The nodes that would run next. */
  next: string[];
  calls: ToolCall[];
}

const names = (nodes: '*' | string[] | undefined, { tasks }: StateSnapshot): boolean =>
  tasks.some(({ name }) => (nodes === '*' ? name !== '__start__' : nodes?.includes(name)));

function hasBreakpoints(graph: Compiled): boolean {
  const graphs = [graph, ...[...graph.getSubgraphs(undefined, true)].map(([, subgraph]) => subgraph)];
  return graphs.some(({ interruptBefore, interruptAfter }) => interruptBefore?.length || interruptAfter?.length);
}

/**
 * The breakpoints at which a graph and its subgraphs stand. LangGraph takes any resumption for leave to pass one, that
 * after a crash too, so this is asked before each.
 */
export async function breakpointsOf(graph: Compiled, config: RunnableConfig): Promise<Breakpoint[]> {
  if (!hasBreakpoints(graph)) return [];
  const at = (place: unknown): RunnableConfig => ({
    configurable: { ...config.configurable, ...fieldsOf(fieldsOf(place).configurable) },
  });
  const state = await graph.getState(config);
  const follows = state.metadata?.source === 'loop' && state.parentConfig && graph.interruptAfter?.length;
  const stops =
    names(graph.interruptBefore, state) ||
    (follows && names(graph.interruptAfter, await graph.getState(at(state.parentConfig))));
  const checkpoint: string = state.config.configurable?.checkpoint_id;
  const found = stops ? [{ checkpoint, next: state.next, calls: unansweredCallsIn(state.values) }] : [];
  for (const task of state.tasks.filter((task) => task.state)) {
    for (const [, subgraph] of graph.getSubgraphs(task.name))
      found.push(...(await breakpointsOf(subgraph, at(task.state))));
  }
  return found;
}
