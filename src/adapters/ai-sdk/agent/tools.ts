import { AsyncLocalStorage } from 'node:async_hooks';
import type { ToolExecutionOptions, ToolSet } from 'ai';
import type { StepContext } from '../../../index.js';
import { hasCode, ignoring } from '../../../util/errors.js';
import { fieldsOf } from '../../../util/objects.js';
import { INTERRUPTED_RESULT } from '../../shared/steps.js';
import { asJson } from '../response.js';
import { IS_VERSION_6 } from '../version.js';
import type { Callback, Settings } from './settings.js';
import type { RunState } from './state.js';

type Tool = ToolSet[string];
type Result = { content: unknown; isError?: boolean; json?: true };

/** Set while a tool runs. Version 7 lets a tool call others, which are then part of its step. */
const inTool = new AsyncLocalStorage<RunState>();

/** What the SDK tells the model of an error. */
export function errorText(error: unknown): string {
  if (error instanceof Error) return IS_VERSION_6 ? error.message : String(error);
  return typeof error === 'string' ? error : JSON.stringify(error ?? 'unknown error');
}

/** A list is marked, or `messages()` could take it for blocks, and `toModelOutput` would not get it back as it was. */
export function outputResult(output: unknown): Result {
  return asJson({ content: output ?? null, json: Array.isArray(output) || undefined });
}

/** The last of a generator's outputs is the result, and a page shows each as it comes. */
async function outputOf(returned: unknown, toolCallId: string, stream: StepContext['stream']): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (const output of returned as AsyncIterable<unknown>) {
    last = output;
    try {
      stream(asJson({ type: 'tool-output-available', toolCallId, output: output ?? null, preliminary: true }));
    } catch (error) {
      ignoring('TOO_LARGE')(error);
    }
  }
  return last;
}

function executeAsStep(state: RunState, tool: Tool, repeatable: boolean): NonNullable<Tool['execute']> {
  return async (input: unknown, options: ToolExecutionOptions): Promise<unknown> => {
    if (inTool.getStore() === state) return outputOf(tool.execute?.(input, options), options.toolCallId, () => {});
    const call = (await state.calls).find(({ id, settled }) => id === options.toolCallId && !settled);
    if (!call) throw new Error(`The model made no call with the id ${JSON.stringify(options.toolCallId)}.`);
    call.settled = true;

    let thrown: unknown;
    const run = async ({ signal, stream, idempotencyKey }: StepContext): Promise<Result> => {
      const given = { ...options, idempotencyKey };
      try {
        const output = await inTool.run(state, () => outputOf(tool.execute?.(input, given), call.id, stream));
        return outputResult(output);
      } catch (error) {
        if (signal.aborted) throw error;
        thrown = error;
        return { content: errorText(error), isError: true };
      }
    };
    const { key, id, name, edited } = call;
    const { content, isError } = await state.use((turn) =>
      turn.tool(key, { id, name, input: call.input, edited }, run, { asEvent: true, repeatable }).catch(failedResult),
    );
    if (!isError) return content;
    // On a replay, or after redaction, there is only the text.
    throw thrown !== undefined && errorText(thrown) === content ? thrown : content;
  };
}

/** A step that was cut off, or whose output is too large to store, has a result that the model can act on. */
function failedResult(error: unknown): Result {
  if (hasCode(error, 'STEP_INTERRUPTED')) return { content: INTERRUPTED_RESULT, isError: true };
  if (hasCode(error, 'TOO_LARGE') && fieldsOf(error).final) return { content: error.message, isError: true };
  throw error;
}

const isDenial = (status: unknown): boolean => (fieldsOf(status).type ?? status) === 'denied';

/**
 * A function that says whether a call needs approval is asked once, or a replay could run a call that was denied. The
 * SDK asks again after the approval, and then only a denial counts, so that an edit cannot undo the approval.
 */
async function askPolicy(state: RunState, id: unknown, ask: () => unknown): Promise<unknown> {
  const call = inTool.getStore() === state ? undefined : await state.find(String(id));
  if (!call) return ask();
  const first = call.policy;
  const latest = state.once(state.keys.next(`${call.key}:policy`), ask);
  call.policy ??= latest;
  return isDenial(await latest) ? latest : (first ?? latest);
}

const policyOfTool =
  (state: RunState, policy: Callback): Callback =>
  (input, options) =>
    askPolicy(state, fieldsOf(options).toolCallId, () => policy(input, options));

export function durableApproval(state: RunState, given: Settings['toolApproval']): Settings['toolApproval'] {
  if (typeof given === 'function')
    return (options) => askPolicy(state, fieldsOf(fieldsOf(options).toolCall).toolCallId, () => given(options));
  const entries = Object.entries(given ?? {}).map(([name, policy]) => [
    name,
    typeof policy === 'function' ? policyOfTool(state, policy as Callback) : policy,
  ]);
  return given && Object.fromEntries(entries);
}

/** The same tools, each of whose runs is a step of the turn. */
export function durableTools(state: RunState, tools: ToolSet, repeatable: readonly string[]): ToolSet {
  const entries = Object.entries(tools).map(([name, tool]) => {
    const { execute, needsApproval } = tool;
    const changes = {
      ...(execute && { execute: executeAsStep(state, tool, repeatable.includes(name)) }),
      ...(typeof needsApproval === 'function' && {
        needsApproval: policyOfTool(state, needsApproval.bind(tool) as Callback),
      }),
    };
    return [name, { ...tool, ...changes }];
  });
  return Object.fromEntries(entries);
}
