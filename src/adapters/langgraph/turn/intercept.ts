import { AsyncLocalStorage } from 'node:async_hooks';
import type { BaseLanguageModelInput } from '@langchain/core/language_models/base';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { type RunnableConfig, RunnableToolLike } from '@langchain/core/runnables';
import { AsyncLocalStorageProviderSingleton } from '@langchain/core/singletons';
import { StructuredTool } from '@langchain/core/tools';
import { fieldsOf, stringOf } from '../../../util/objects.js';
import { requireFunctions } from '../../shared/versions.js';
import { inModel, type ModelCall, modelStep, streamedModelStep } from './model-step.js';
import { placeOfCall } from './scope.js';
import { toolStep } from './tool-step.js';

type ToolMethod = (this: { name: string }, input: unknown, config?: unknown, ...more: unknown[]) => Promise<unknown>;

/** Set while a tool runs as a step. */
export const inTool = new AsyncLocalStorage<boolean>();

let intercepting = false;

/** A host that was started from inside a graph must not take its own turns for a part of that graph's run. */
export function outsideAnyRun<Result>(fn: () => Result): Result {
  const cleared = (): Result => AsyncLocalStorageProviderSingleton.runWithConfig(undefined, fn, true);
  return inModel.run(undefined, () => inTool.run(false, cleared));
}

function modelCallOf(model: object, input: BaseLanguageModelInput, given?: RunnableConfig): ModelCall | undefined {
  // One model may call another, or its own `invoke` for lack of a stream.
  if (inModel.getStore()) return undefined;
  const place = placeOfCall(given);
  const { _convertInputToPromptValue: promptOf } = BaseChatModel as unknown as {
    _convertInputToPromptValue(input: BaseLanguageModelInput): { toChatMessages(): ModelCall['prompt'] };
  };
  return place && { ...place, model, prompt: promptOf(input).toChatMessages() };
}

function interceptModels(prototype: BaseChatModel): void {
  const { invoke, _streamIterator: stream } = prototype;
  prototype.invoke = async function (input, options) {
    const [call, ask] = [modelCallOf(this, input, options), () => invoke.call(this, input, options)];
    return call ? (modelStep(call, ask) as ReturnType<typeof invoke>) : ask();
  };
  prototype._streamIterator = function (input, options) {
    const [call, ask] = [modelCallOf(this, input, options), () => stream.call(this, input, options)];
    return call ? (streamedModelStep(call, ask) as ReturnType<typeof stream>) : ask();
  };
}

function asStep(method: ToolMethod): ToolMethod {
  return async function (input, given, ...more) {
    // An old form of `call` takes callbacks in place of a config.
    const isCallbacks = Array.isArray(given) || 'name' in fieldsOf(given);
    const place = placeOfCall((isCallbacks ? { callbacks: given } : given) as RunnableConfig);
    if (!place) return method.call(this, input, given, ...more);
    const { scope, config } = place;
    const isCall = fieldsOf(input).type === 'tool_call';
    const { id } = fieldsOf(isCall ? input : fieldsOf(config).toolCall);
    // A tool that hands its config to another hands on its own call too.
    const isOwn = isCall || fieldsOf(config).toolCall !== scope.toolCall;
    const call = {
      id: isOwn ? stringOf(id) : undefined,
      name: this.name,
      input: isCall ? fieldsOf(input).args : input,
    };
    return toolStep(scope, call, config, (inside) => inTool.run(true, () => method.call(this, input, inside, ...more)));
  };
}

/**
 * A node may call any model or tool that it closes over, and LangChain's callbacks cannot give a result in place of a
 * call. So the methods that all of them share are wrapped, once. Outside a turn they do what they did.
 */
export function interceptCalls(): void {
  requireFunctions('@langchain/core', '1.5', {
    'BaseChatModel._convertInputToPromptValue': Reflect.get(BaseChatModel, '_convertInputToPromptValue'),
    'BaseChatModel.prototype._streamIterator': BaseChatModel.prototype._streamIterator,
    'StructuredTool.prototype.call': StructuredTool.prototype.call,
  });
  if (intercepting) return;
  intercepting = true;
  interceptModels(BaseChatModel.prototype);
  Object.assign(StructuredTool.prototype, { call: asStep(StructuredTool.prototype.call as ToolMethod) });
  Object.assign(RunnableToolLike.prototype, { invoke: asStep(RunnableToolLike.prototype.invoke as ToolMethod) });
}
