import { isDeepStrictEqual } from 'node:util';
import {
  type Agent,
  type ApplyPatchOperation,
  type ApplyPatchTool,
  type FunctionTool,
  getClientToolSearchExecutor,
  type HostedTool,
  invokeFunctionTool,
  tool as makeTool,
  type RunContext,
  RunToolApprovalItem,
  runToolInputGuardrails,
  runToolOutputGuardrails,
  type ShellResult,
  type ShellTool,
  type Tool,
} from '@openai/agents';
import { type Fields, fieldsOf, isFields } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';
import { requireFunctions } from '../../shared/versions.js';
import { inputOf } from '../events.js';
import { type AgentRun, current, type OpenCall, type Policy } from './agent-run.js';
import { outputIn, resultFields } from './items.js';

type Internals = typeof import('@openai/agents-core/utils/internal');

/** The agent whose tool it is, in one run. */
export interface ToolOwner {
  run: AgentRun;
  agent: Agent;
  context: RunContext;
}

/** The SDK knows by its identity that this policy needs no input. */
const noApproval = makeTool({
  name: 'never',
  description: '',
  parameters: { type: 'object', properties: {}, required: [], additionalProperties: false },
  execute: () => '',
}).needsApproval as () => Promise<boolean>;

/** The SDK keeps a tool's namespace and its MCP server under symbols. */
function copyWith<Copied extends object>(tool: Copied, fields: Partial<Copied>): Copied {
  return Object.create(Object.getPrototypeOf(tool), {
    ...Object.getOwnPropertyDescriptors(tool),
    ...Object.getOwnPropertyDescriptors(fields),
  });
}

/** `agent.asTool` adds this method. */
export const isAgentTool = (tool: Tool): boolean => tool.type === 'function' && 'on' in tool;

/** It is loaded late, since the sessions need none of it, and a package manager may have left it inside `@openai/agents`. */
async function loadInternals(): Promise<Internals> {
  const loaded: Partial<Internals> = await import('@openai/agents-core/utils/internal').catch(() => ({}));
  requireFunctions('@openai/agents-core', '0.20', { prepareFunctionToolInput: loaded.prepareFunctionToolInput });
  return loaded as Internals;
}

/** The approval, the guardrails and the timeout move inside `invoke`, so that what they decide is stored with the call. */
async function functionTool({ run, agent }: ToolOwner, tool: FunctionTool): Promise<FunctionTool> {
  // A policy is given the input as the tool's schema makes it, and only this entry of the SDK can run that schema.
  const { prepareFunctionToolInput } = await loadInternals();

  const invoke: FunctionTool['invoke'] = async (context, text, details = {}) => {
    const call = run.take(({ id }) => id === details.toolCall?.callId);
    /** A tool with an output schema cannot answer in plain words. */
    const failure = (message: string): unknown => {
      if (!tool.outputSchema) return message;
      if (!tool.errorFunction) throw new Error(message);
      return tool.errorFunction(context, new Error(message), details);
    };
    const refusal = await run.approve(call, () => {
      const parsed = prepareFunctionToolInput(tool, text)?.result;
      return tool.needsApproval(context, parsed?.success ? parsed.value : call.input, call.id).then(Boolean);
    });
    if (refusal !== undefined) return failure(refusal);

    const input = call.edited ? JSON.stringify(call.input) : text;
    const toolCall = { ...(details.toolCall as NonNullable<typeof details.toolCall>), arguments: input };
    const execute = async (idempotencyKey?: string, subAgent?: AgentRun): Promise<Fields> => {
      const checked = { context, agent, toolCall };
      const verdict = await runToolInputGuardrails({ ...checked, guardrails: tool.inputGuardrails });
      if (verdict.type === 'reject') return { ...resultFields(await failure(verdict.message)), isError: true };
      run.state.turn.signal.throwIfAborted();
      Object.assign(details, { toolCall, idempotencyKey });
      const invoked = (): Promise<unknown> => invokeFunctionTool({ tool, runContext: context, input, details });
      const toolOutput = await (subAgent ? current.run({ subAgent }, invoked) : invoked());
      return resultFields(await runToolOutputGuardrails({ ...checked, guardrails: tool.outputGuardrails, toolOutput }));
    };
    const result = isAgentTool(tool)
      ? await run.subAgent(call, (subAgent) => execute(undefined, subAgent))
      : await run.tool(call, context.context, ({ idempotencyKey }) => execute(idempotencyKey));
    return outputIn(result);
  };

  return copyWith(tool, {
    invoke: (...args) =>
      invoke(...args).catch((error: unknown) => {
        run.failCalls(error);
        throw error;
      }),
    needsApproval: noApproval,
    inputGuardrails: [],
    outputGuardrails: [],
    timeoutMs: undefined,
  });
}

/** A shell's command or an editor's operation. The SDK gives the model the message of an error as the call's result. */
async function localCall<Input>(
  { run, agent, context }: ToolOwner,
  tool: ShellTool | ApplyPatchTool,
  input: Input,
  execute: () => Promise<unknown>,
): Promise<Fields> {
  const [type, field] = tool.type === 'shell' ? ['shell_call', 'action'] : ['apply_patch_call', 'operation'];
  const call: OpenCall = run.take((each) => each.type === type && isDeepStrictEqual(each.input, input));
  const policy: Policy = async () => {
    if (!(await tool.needsApproval(context, input as never, call.id))) return false;
    const item = { type, callId: call.id, status: 'completed', [field]: input } as RunToolApprovalItem['rawItem'];
    const { approve, reason } =
      (await tool.onApproval?.(context, new RunToolApprovalItem(item, agent, tool.name))) ?? {};
    return approve === false ? { refused: reason || 'This call was not approved.' } : approve !== true;
  };
  const refusal = await run.approve(call, policy);
  if (refusal !== undefined) throw new Error(refusal);
  const { content } = await run.tool(call, context.context, async () => ({ content: (await execute()) ?? {} }));
  if (!isFields(content)) throw new Error(String(content));
  return content;
}

function shellTool(owner: ToolOwner, tool: ShellTool): ShellTool {
  const { shell } = tool;
  if (!shell) return tool;
  const run: typeof shell.run = (action) =>
    localCall(owner, tool, action, () => shell.run(action)) as Promise<ShellResult>;
  return copyWith(tool, { shell: { run }, needsApproval: async () => false } as Partial<ShellTool>);
}

function patchTool(owner: ToolOwner, tool: ApplyPatchTool): ApplyPatchTool {
  const durable =
    (method: keyof ApplyPatchTool['editor']) =>
    (operation: ApplyPatchOperation, context: unknown): Promise<Fields> =>
      localCall(owner, tool, operation, () => tool.editor[method](operation as never, context as never));
  const editor = {
    createFile: durable('createFile'),
    updateFile: durable('updateFile'),
    deleteFile: durable('deleteFile'),
  };
  return copyWith(tool, { editor, needsApproval: async () => false });
}

/** The provider runs it, and only its approval happens here. */
function hostedMcpTool({ run }: ToolOwner, tool: HostedTool): HostedTool {
  const ask = async (
    _: RunContext,
    { rawItem }: RunToolApprovalItem,
  ): Promise<{ approve: boolean; reason?: string }> => {
    const { name, arguments: text } = { ...fieldsOf(rawItem), ...fieldsOf(rawItem.providerData) };
    const call = { name: String(name), input: inputOf(text as string | undefined) };
    const decision = await run.ask(run.keyOf(call), call, false);
    return decision.approved ? { approve: true } : { approve: false, reason: decision.message };
  };
  const { providerData = {} } = tool;
  if (providerData.on_approval || providerData.require_approval === 'never') return tool;
  return copyWith(tool, { providerData: { ...providerData, on_approval: ask } });
}

/** Refuses a tool that would act outside any step, where nothing keeps it from running twice or after a stop. */
export function requireFenced(tool: Tool): void {
  const name = `tool ${JSON.stringify(tool.name)}`;
  if (tool.type === 'computer')
    throw invalid(name, 'a computer tool cannot be made durable. Run its agent inside a function tool');
  if (getClientToolSearchExecutor(tool))
    throw invalid(name, 'the tools that its `execute` loads cannot be made durable. List them with `deferLoading`');
}

/** The tool, with each call as a step of the run. */
export async function durableTool(owner: ToolOwner, tool: Tool): Promise<Tool> {
  requireFenced(tool);
  if (tool.type === 'function') return functionTool(owner, tool);
  if (tool.type === 'shell') return shellTool(owner, tool);
  if (tool.type === 'apply_patch') return patchTool(owner, tool);
  return tool.type === 'hosted_tool' && tool.providerData?.type === 'mcp' ? hostedMcpTool(owner, tool) : tool;
}
