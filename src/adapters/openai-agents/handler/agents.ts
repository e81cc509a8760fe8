import { Agent, getTransferMessage, Handoff, type RunConfig, RunContext, Runner, type Tool } from '@openai/agents';
import { fieldsOf } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';
import { requireFunctions } from '../../shared/versions.js';
import { type AgentRun, current } from './agent-run.js';
import { durableModel } from './model.js';
import { durableTool, isAgentTool, requireFenced } from './tools.js';

/** The user's agents are never changed. The SDK is given a view of each, and the user's callbacks get the agent itself. */
const viewed = new WeakMap<object, Agent>();
const original = (value: unknown): unknown => viewed.get(value as object) ?? value;

/** A view takes the place of these. Were the SDK to get an agent's tools in another way, they would run outside any step. */
export function checkVersion(): void {
  const { getAllTools, getEnabledHandoffs, getSystemPrompt, getPrompt } = Agent.prototype;
  requireFunctions('@openai/agents', '0.20', { getAllTools, getEnabledHandoffs, getSystemPrompt, getPrompt });
}

/** Refuses what is known to be unfit in an agent and those that it hands off to. */
export function checkAgents(first: unknown): void {
  if (!(first instanceof Agent))
    throw invalid('agent', 'expected an Agent of @openai/agents, loaded with `import` and not `require`');
  const agents = new Set<Agent>([first]);
  for (const agent of agents) {
    if ('runtimeManifest' in agent)
      throw invalid(
        `agent ${JSON.stringify(agent.name)}`,
        'a sandbox agent cannot be made durable. Run it inside a function tool',
      );
    for (const tool of agent.tools) requireFenced(tool);
    for (const next of agent.handoffs) agents.add(next instanceof Handoff ? next.agent : next);
  }
}

interface Guardrail {
  name: string;
  execute(args: { agent: unknown; context: RunContext }): Promise<unknown>;
}

/** The views of one run's agents. */
export class DurableAgents {
  readonly #run: AgentRun;
  readonly #views = new Map<Agent, Agent>();

  constructor(run: AgentRun) {
    this.#run = run;
  }

  of(agent: Agent): Agent {
    const view = this.#views.get(agent) ?? this.#view(agent);
    this.#views.set(agent, view);
    return view;
  }

  /** The parts of a runner's settings that call a model. A model's name stays a name, since its defaults go by that. */
  config({ model, modelProvider, inputGuardrails, outputGuardrails }: Runner['config']): Partial<RunConfig> {
    return {
      model: typeof model === 'object' ? durableModel(this.#run, model) : model,
      modelProvider: {
        getModel: async (name) => durableModel(this.#run, await modelProvider.getModel(name), name || undefined),
      },
      inputGuardrails: this.#guardrails('input', inputGuardrails),
      outputGuardrails: this.#guardrails('output', outputGuardrails),
    };
  }

  /** An `emit` that tells the listeners of the user's own agent or runner. */
  emitOn(emitter: Agent | Runner): (...args: unknown[]) => boolean {
    return (...args) => {
      this.#run.listeners.hear(args, () => Reflect.apply(emitter.emit, emitter, args.map(original)));
      return true;
    };
  }

  #view(agent: Agent): Agent {
    checkAgents(agent);
    const run = this.#run;
    const tools = new WeakMap<Tool, Promise<Tool>>();
    const view: Agent = Object.assign(Object.create(agent), {
      model: typeof agent.model === 'object' ? durableModel(run, agent.model) : agent.model,
      inputGuardrails: this.#guardrails('input', agent.inputGuardrails),
      outputGuardrails: this.#guardrails('output', agent.outputGuardrails),
      getSystemPrompt: agent.getSystemPrompt.bind(agent),
      getPrompt: agent.getPrompt.bind(agent),
      emit: this.emitOn(agent),
      getEnabledHandoffs: async (context: RunContext) =>
        (await agent.getEnabledHandoffs(context)).map((handoff) => this.#handoff(handoff)),
      getAllTools: async (...args: Parameters<Agent['getAllTools']>) => {
        const all = await agent.getAllTools(...args);
        if (all.some(isAgentTool)) followSubAgents();
        for (const tool of all) tools.set(tool, tools.get(tool) ?? durableTool({ run, agent, context: args[0] }, tool));
        return Promise.all(all.map((tool) => tools.get(tool)));
      },
    });
    viewed.set(view, agent);
    return view;
  }

  #guardrails<Given>(kind: string, guardrails: Given[] = []): Given[] {
    return (guardrails as Guardrail[]).map((guardrail) => ({
      ...guardrail,
      execute: (args: Parameters<Guardrail['execute']>[0]) =>
        this.#run.guardrail(`${kind} ${guardrail.name}`, args.context.context, () =>
          guardrail.execute({ ...args, agent: original(args.agent) }),
        ),
    })) as Given[];
  }

  /** A handoff is a call like any other, so its `onHandoff` runs once. */
  #handoff(handoff: Handoff): Handoff {
    const onInvokeHandoff: Handoff['onInvokeHandoff'] = async (context, text) => {
      const call = this.#run.take(({ name }) => name === handoff.toolName);
      let next: Agent | undefined;
      const { agent: name = handoff.agent.name } = fieldsOf(
        await this.#run.tool(call, context.context, async () => {
          next = await handoff.onInvokeHandoff(context, text);
          return { content: getTransferMessage(next), agent: next === handoff.agent ? undefined : next.name };
        }),
      );
      // Only a handoff that picks its agent as it runs must be asked again which that is.
      next ??= name === handoff.agent.name ? handoff.agent : await handoff.onInvokeHandoff(context, text);
      return this.of(next);
    };
    return handoff.clone({ onInvokeHandoff });
  }
}

let following = false;

/**
 * `agent.asTool` keeps its agent to itself, and runs it on a runner of its own. So the only place to reach it is
 * `Runner.prototype.run`, which stays as it is for every run but the one that such a tool starts in a turn.
 */
function followSubAgents(): void {
  if (following) return;
  following = true;
  const run = Runner.prototype.run as (this: Runner, agent: Agent, ...rest: unknown[]) => Promise<unknown>;
  Runner.prototype.run = async function (this: Runner, agent: Agent, ...rest: unknown[]) {
    const store = current.getStore() ?? {};
    const { subAgent } = store;
    // The tool's own run has a `RunContext`. Its `inputBuilder` and its other callbacks may run agents too.
    if (!subAgent || !(fieldsOf(rest[1]).context instanceof RunContext)) return run.call(this, agent, ...rest);
    store.subAgent = undefined;
    try {
      const agents = new DurableAgents(subAgent);
      Object.assign(this.config, agents.config(this.config));
      const view = agents.of(agent);
      return current.run({}, () => run.call(this, view, ...rest));
    } catch (error) {
      subAgent.state.fail(error);
      throw error;
    }
  } as Runner['run'];
}
