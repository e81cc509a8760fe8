import type { wrapLanguageModel } from 'ai';
import type { ContentBlock } from '../../index.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { IS_VERSION_6 } from './version.js';

export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelParams = Parameters<Model['doStream']>[0];
export type ModelPart =
  Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer Part> ? Part : never;
type Finish = Extract<ModelPart, { type: 'finish' }>;

/** An `llm_response` with all that it takes to give the SDK the same response again. */
export type StoredResponse = {
  type: 'llm_response';
  content: ContentBlock[];
  model: string;
  provider: string;
  stopReason: string;
  usage: { input?: number; output?: number; cacheRead?: number; cacheWrite?: number };
  finish: Omit<Finish, 'type'>;
  response?: { id?: string; timestamp?: string; modelId?: string };
};

/** As a provider or a page would get it: a `Date` as text, and without what is `undefined`. */
export function asJson<Value extends object>(value: Value): Value {
  return JSON.parse(JSON.stringify(value));
}

/** A call's input, which comes as text. One that is no JSON is kept as it came, for the SDK to refuse or repair. */
export function inputOf(text: string): { input: unknown; rawInput?: string } {
  try {
    return { input: text.trim() === '' ? {} : JSON.parse(text) };
  } catch {
    return { input: {}, rawInput: text };
  }
}

/** Version 7 says whether a file's `data` is its bytes or its address. */
function locationOf(given: unknown): { data: string } | { url: string } {
  const { data = given, url } = given instanceof Uint8Array ? {} : fieldsOf(given);
  if (url) return { url: String(url) };
  return { data: data instanceof Uint8Array ? Buffer.from(data).toString('base64') : String(data) };
}

/** A whole part as a block of the log. A call that the provider does not run is a `tool_use`, like any other there. */
function blockOf({ providerMetadata: providerOptions, ...part }: Fields & { type: string }): ContentBlock {
  if (part.type === 'tool-call') {
    const { toolCallId: id, toolName: name, ...rest } = { ...part, ...inputOf(String(part.input)) } as Fields;
    if (!part.providerExecuted) return { ...rest, type: 'tool_use', id, name, providerOptions };
    return { ...rest, type: 'tool-call', toolCallId: id, toolName: name, providerOptions };
  }
  const { result: value, isError, data, ...rest } = part;
  if (part.type === 'tool-result')
    return { ...rest, output: { type: isError ? 'error-json' : 'json', value }, providerOptions };
  return part.type.endsWith('file') ? { ...rest, ...locationOf(data), providerOptions } : { ...part, providerOptions };
}

function partsOfBlock({ providerOptions: providerMetadata, ...block }: ContentBlock, at: number): Fields[] {
  const { type, text, citations, input, rawInput = JSON.stringify(input), output, data, url } = block;
  const id = String(at);
  switch (type) {
    case 'text':
    case 'reasoning':
      return [
        { type: `${type}-start`, id },
        { type: `${type}-delta`, id, delta: text },
        { type: `${type}-end`, id, providerMetadata, citations },
      ];
    case 'tool_use':
      return [{ type: 'tool-call', toolCallId: block.id, toolName: block.name, input: rawInput, providerMetadata }];
    case 'tool-call':
      return [{ ...block, input: rawInput, providerMetadata }];
    case 'tool-result': {
      const { type: kind, value } = fieldsOf(output);
      return [{ ...block, result: value, isError: kind === 'error-json', providerMetadata }];
    }
    case 'file':
    case 'reasoning-file': {
      const tagged = url ? { type: 'url', url: new URL(String(url)) } : { type: 'data', data };
      return [{ type, mediaType: block.mediaType, data: IS_VERSION_6 ? data : tagged, providerMetadata }];
    }
    default:
      return [{ ...block, providerMetadata }];
  }
}

export const finishOf = ({ finish }: StoredResponse): ModelPart => ({ type: 'finish', ...finish });

/** The stream that a stored response came as, but with each text in one piece. */
export function partsOf(stored: StoredResponse): ModelPart[] {
  const { timestamp, ...response } = stored.response ?? {};
  return [
    { type: 'stream-start', warnings: [] },
    { type: 'response-metadata', ...response, timestamp: timestamp === undefined ? undefined : new Date(timestamp) },
    ...(stored.content.flatMap(partsOfBlock).map(defined) as ModelPart[]),
    finishOf(stored),
  ];
}

export function callsIn({ content }: StoredResponse): { id: string; name: string; input: unknown }[] {
  return content.flatMap(({ type, id, name, input }) =>
    type === 'tool_use' ? { id: String(id), name: String(name), input } : [],
  );
}

/** The parts that add nothing to a response. */
const PASSING = new Set(['stream-start', 'raw', 'ping', 'tool-input-delta', 'tool-input-end']);

/** Gathers a provider's stream into one response. */
export class ResponseBuilder {
  readonly #model: Model;
  /** By where each began, which is where a page shows it. */
  readonly #blocks: (ContentBlock | undefined)[] = [];
  readonly #places = new Map<string, number>();
  #response: Fields | undefined;
  #finish: Omit<Finish, 'type'> | undefined;

  constructor(model: Model) {
    this.#model = model;
  }

  add(part: ModelPart): void {
    const { type, ...fields } = part;
    const [, kind, phase] = /^(text|reasoning)-(start|delta|end)$/.exec(type) ?? [];
    if (kind) this.#addText(kind, phase === 'start', fields);
    else if (part.type === 'finish') this.#finish = fields as Finish;
    else if (part.type === 'response-metadata') this.#response = { ...this.#response, ...defined(fields) };
    else if (part.type === 'tool-input-start') this.#places.set(`call ${part.id}`, this.#blocks.push(undefined) - 1);
    else if (part.type === 'tool-call') {
      this.#blocks[this.#places.get(`call ${part.toolCallId}`) ?? this.#blocks.length] = blockOf(part);
      this.#places.delete(`call ${part.toolCallId}`);
    } else if (!PASSING.has(type) && !fieldsOf(part).preliminary) this.#blocks.push(blockOf(part));
  }

  end(): StoredResponse {
    const finish = this.#finish;
    if (!finish) throw new Error("The model's stream ended before its response did.");
    const { inputTokens, outputTokens } = finish.usage;
    const { total: input, cacheRead, cacheWrite } = inputTokens;
    return asJson({
      type: 'llm_response',
      content: this.#blocks.filter((block) => isFields(block)),
      model: stringOf(this.#response?.modelId) ?? this.#model.modelId,
      provider: this.#model.provider,
      stopReason: finish.finishReason.unified,
      usage: { input, output: outputTokens.total, cacheRead, cacheWrite },
      finish,
      response: this.#response,
    });
  }

  #addText(type: string, starts: boolean, { id, delta = '', providerMetadata, citations }: Fields): void {
    if (starts) this.#places.set(`${type} ${id}`, this.#blocks.push({ type, text: '' }) - 1);
    const block = this.#blocks[this.#places.get(`${type} ${id}`) ?? -1];
    if (!block) throw new Error(`The model's stream has ${type} with the id ${JSON.stringify(id)}, which never began.`);
    Object.assign(block, defined({ text: `${block.text}${delta}`, providerOptions: providerMetadata, citations }));
  }
}
