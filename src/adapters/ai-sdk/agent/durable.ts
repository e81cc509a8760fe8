import type { LanguageModel, TextStreamPart, ToolSet } from 'ai';
import { gateway, wrapLanguageModel } from 'ai';
import type { Fields } from '../../../util/objects.js';
import { fieldsOf, stringOf } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';
import type { Model, ModelPart, StoredResponse } from '../response.js';
import { callsIn, finishOf, inputOf, partsOf } from '../response.js';
import { callModel, type ModelCall } from './model-call.js';
import type { Callback, Settings, Transform } from './settings.js';
import type { RunState } from './state.js';
import { durableApproval, durableTools, errorText } from './tools.js';

/** Where users save and bill. The other callbacks only observe, and see a replay too. */
const ONCE_CALLBACKS = ['onStepFinish', 'onStepEnd', 'onFinish', 'onEnd'];

function resolveModel(model: LanguageModel): Model {
  if (typeof model === 'string')
    return resolveModel((globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model));
  if (model.specificationVersion !== 'v2') return model;
  throw invalid('prepareStep', 'returned a model of a provider for version 5 of the AI SDK. Upgrade that provider');
}

/** Changes the settings of the SDK's own loop, so that its model calls and tools are steps of one turn. */
export class DurableLoop {
  /** The model's latest response, and the tools of the latest settings. */
  response: StoredResponse | undefined;
  tools: ToolSet = {};
  readonly #state: RunState;
  readonly #repeatableTools: readonly string[];
  /** The callbacks that are steps already. An agent's settings may pass here twice. */
  readonly #steps = new WeakSet<object>();

  constructor(state: RunState, repeatableTools: readonly string[]) {
    this.#state = state;
    this.#repeatableTools = repeatableTools;
  }

  adapt(settings: Settings): Settings {
    const state = this.#state;
    const { tools = {}, prepareStep, experimental_transform = [], toolApproval } = settings;
    const transforms = [experimental_transform].flat();
    const repair = this.#repairOnce(settings.repairToolCall ?? settings.experimental_repairToolCall);
    this.tools = tools;
    return {
      ...settings,
      ...this.callbacksOnce(settings),
      tools: settings.tools && durableTools(state, tools, this.#repeatableTools),
      ...(toolApproval && { toolApproval: durableApproval(state, toolApproval) }),
      [settings.repairToolCall ? 'repairToolCall' : 'experimental_repairToolCall']: repair,
      experimental_transform: this.storeOtherResults,
      // Approvals come from the log and never from a client, and a signature would refuse an edit.
      experimental_toolApprovalSecret: undefined,
      // The turn tries again, by the agent's `retry`, and the two must not multiply.
      maxRetries: 0,
      ...(settings.streamRetries && { streamRetries: 0 }),
      prepareStep: async (step) => {
        state.throwIfFailed();
        const prepared = await prepareStep?.(step);
        const model = wrapLanguageModel({
          model: resolveModel(prepared?.model ?? step.model),
          middleware: {
            specificationVersion: 'v3',
            wrapStream: async ({ model, params }) => ({ stream: this.#stream({ model, params, tools, transforms }) }),
          },
        });
        return { ...prepared, model };
      },
    };
  }

  /** The SDK ignores what these callbacks return and throw. */
  callbacksOnce(settings: object): Fields {
    const state = this.#state;
    const given = ONCE_CALLBACKS.flatMap((name) => {
      const callback = fieldsOf(settings)[name];
      if (typeof callback !== 'function' || this.#steps.has(callback)) return [];
      const once: Callback = (event) => state.once(state.keys.next(name), async () => void (await callback(event)));
      this.#steps.add(once);
      return [[name, once]];
    });
    return Object.fromEntries(given);
  }

  /** The SDK itself answers a call that is invalid, or that a policy denies. */
  readonly storeOtherResults: Transform = () => {
    const state = this.#state;
    const store = async (part: TextStreamPart<ToolSet>): Promise<void> => {
      const { type, approved, reason, toolCall, toolCallId = fieldsOf(toolCall).toolCallId } = fieldsOf(part);
      if (part.type === 'tool-error')
        await state.settle(await state.find(part.toolCallId), { content: errorText(part.error), isError: true });
      else if (type === 'tool-output-denied' || (type === 'tool-approval-response' && !approved)) {
        const content = stringOf(reason) ?? 'This call was not run: it was denied.';
        await state.settle(await state.find(String(toolCallId)), { content, isError: true, denied: true });
      }
    };
    return new TransformStream({
      async transform(part, controller): Promise<void> {
        // The run remembers a failure, and ends with it.
        await store(part).catch(() => undefined);
        controller.enqueue(part);
      },
    });
  };

  /** The model's parts as they come, or those of the stored response. Either ends only once the response is stored. */
  #stream(call: Omit<ModelCall, 'forward'>): ReadableStream<ModelPart> {
    const state = this.#state;
    let [live, cancelled] = [false, false];
    return new ReadableStream({
      start: async (controller): Promise<void> => {
        const forward = (part: ModelPart): void => {
          live = true;
          if (!cancelled) controller.enqueue(part);
        };
        const stored = state.use((turn) =>
          turn.model(state.keys.next('model'), (context) => callModel({ ...call, forward }, context)),
        );
        state.calls = stored.then((response) =>
          callsIn(response).map(({ id, name, input }) => ({
            id,
            name,
            input,
            key: state.keys.ofCall({ name, input }),
          })),
        );
        try {
          await state.calls;
          this.response = await stored;
          for (const part of live ? [finishOf(this.response)] : partsOf(this.response)) forward(part);
        } catch (error) {
          forward({ type: 'error', error });
        }
        if (!cancelled) controller.close();
      },
      cancel(): void {
        cancelled = true;
      },
    });
  }

  /** A repair usually asks a model, and the call that runs is bound to what that said. */
  #repairOnce(repair: Settings['repairToolCall']): Settings['repairToolCall'] {
    const state = this.#state;
    if (!repair) return undefined;
    return async (options) => {
      const call = await state.find(options.toolCall.toolCallId);
      if (!call) return repair(options);
      const repaired = (await state.once(`${call.key}:repair`, () => repair(options))) as
        | typeof options.toolCall
        | null;
      if (!repaired) return null;
      Object.assign(call, { name: repaired.toolName, input: inputOf(repaired.input).input });
      return { ...repaired, toolCallId: call.id };
    };
  }
}
