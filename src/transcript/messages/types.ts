/** The form of Anthropic's Messages API, of OpenAI's Chat Completions API, or of the AI SDK's `ModelMessage` or `UIMessage`. */
export type MessageFormat = 'anthropic' | 'openai' | 'ai-sdk' | 'ai-sdk-ui';

/** Which messages to give, and in what form. */
export interface MessageOptions<Format extends MessageFormat = MessageFormat> {
  /** `anthropic` unless given. */
  format?: Format;
  /** Only this many of the last messages, and more where a result would otherwise lose its call. */
  last?: number;
  /** A call without a result gets an error result that says why (the default), or is left out. */
  unanswered?: 'error' | 'drop';
  /** Rename calls whose id an earlier call has. Unless given, that is done where the format refuses a repeated id. */
  uniqueIds?: boolean;
}

/** Something that was changed to make the messages valid. The log stays as it is. */
export interface Repair {
  kind:
    | 'result_added'
    | 'call_dropped'
    | 'result_dropped'
    | 'call_renamed'
    | 'block_dropped'
    | 'block_changed'
    | 'message_changed'
    | 'text_mended';
  /** The record concerned, or the first record of its message. */
  seq: number;
  /** The id of the call, where one is concerned. */
  id?: string;
}

/** Messages ready for a model, and what it took to make them so. */
export interface Messages<Format extends MessageFormat = 'anthropic'> {
  messages: {
    anthropic: AnthropicMessage;
    openai: OpenAIMessage;
    'ai-sdk': AiSdkMessage;
    'ai-sdk-ui': AiSdkUIMessage;
  }[Format][];
  repairs: Repair[];
}

/** What the last owner was in the middle of. */
export interface Recovery {
  /** The latest run, if it is still open or was ended as interrupted. */
  run: { seq: number; startedAt: string; context?: string; interrupted: boolean } | null;
  /** The calls without a result. One that was `started` may have had its effect, and one that is `waiting` needs approval. */
  calls: { id: string; name: string; input: unknown; seq: number; started: boolean; waiting?: true }[];
  /** The steps that began, and neither finished nor failed. Those of the open turn have its id. */
  steps: { key: string; seq: number; turn?: number }[];
}

/** Text in a message, in any format. */
export interface MessageTextBlock {
  type: 'text';
  text: string;
}

/** An image in an Anthropic message. */
export interface AnthropicImageBlock {
  type: 'image';
  source:
    | { type: 'base64'; media_type: 'image/jpeg' | 'image/png' | 'image/gif' | 'image/webp'; data: string }
    | { type: 'url'; url: string };
}

/** A message may also have the API's other blocks, such as documents. */
export type AnthropicBlock =
  | MessageTextBlock
  | AnthropicImageBlock
  | { type: 'thinking'; thinking: string; signature: string }
  | { type: 'redacted_thinking'; data: string }
  | { type: 'tool_use'; id: string; name: string; input: unknown }
  | {
      type: 'tool_result';
      tool_use_id: string;
      content: string | (MessageTextBlock | AnthropicImageBlock)[];
      is_error: boolean;
    };

/** A message of Anthropic's Messages API. */
export interface AnthropicMessage {
  role: 'user' | 'assistant';
  content: string | AnthropicBlock[];
}

/** A part of a user's message in OpenAI's chat format. */
export type OpenAIContentPart =
  | MessageTextBlock
  | { type: 'image_url'; image_url: { url: string } }
  | { type: 'file'; file: { filename?: string; file_data?: string; file_id?: string } };

/** A message of OpenAI's Chat Completions API. */
export type OpenAIMessage =
  | { role: 'system'; content: string }
  | { role: 'user'; content: string | OpenAIContentPart[] }
  | {
      role: 'assistant';
      content: string | null;
      tool_calls?: { id: string; type: 'function'; function: { name: string; arguments: string } }[];
    }
  | { role: 'tool'; tool_call_id: string; content: string };

export type JsonValue = null | string | number | boolean | JsonValue[] | { [key: string]: JsonValue };

/** By the name of a provider, what only it reads. */
export type ProviderOptions = Record<string, Record<string, JsonValue>>;

export type AiSdkOutput =
  | { type: 'text' | 'error-text'; value: string }
  | { type: 'json' | 'error-json'; value: JsonValue }
  | { type: 'execution-denied'; reason?: string }
  | {
      type: 'content';
      value: (
        | MessageTextBlock
        | { type: 'image-data'; data: string; mediaType: string }
        | { type: 'file-data'; data: string; mediaType: string; filename?: string }
        | { type: 'image-url'; url: string }
        | { type: 'file-url'; url: string; mediaType: string }
      )[];
    };

export type AiSdkPart<Type extends string = string> = Extract<
  | MessageTextBlock
  | { type: 'reasoning'; text: string }
  | { type: 'file'; data: string; mediaType: string; filename?: string }
  | { type: 'tool-call'; toolCallId: string; toolName: string; input: unknown; providerExecuted?: boolean }
  | { type: 'tool-result'; toolCallId: string; toolName: string; output: AiSdkOutput },
  { type: Type }
> & { providerOptions?: ProviderOptions };

/** A `ModelMessage` of the AI SDK, versions 6 and 7. */
export type AiSdkMessage =
  | { role: 'user'; content: string | AiSdkPart<'text' | 'file'>[] }
  | { role: 'assistant'; content: string | AiSdkPart[] }
  | { role: 'tool'; content: AiSdkPart<'tool-result'>[] };

export type AiSdkToolState =
  | { state: 'input-available' }
  | { state: 'approval-requested'; approval: { id: string } }
  | { state: 'approval-responded'; approval: { id: string; approved: boolean } }
  | { state: 'output-available'; output: unknown; approval?: { id: string; approved: true } }
  | { state: 'output-error'; errorText: string; approval?: { id: string; approved: true } }
  | { state: 'output-denied'; approval: { id: string; approved: false; reason?: string } };

export type AiSdkUIPart =
  | { type: 'step-start' }
  | { type: 'text'; text: string; state?: 'done'; providerMetadata?: ProviderOptions }
  | { type: 'reasoning'; text: string; state?: 'done'; providerMetadata?: ProviderOptions }
  | { type: 'file'; url: string; mediaType: string; filename?: string; providerMetadata?: ProviderOptions }
  | { type: 'source-url'; sourceId: string; url: string; title?: string }
  | { type: 'source-document'; sourceId: string; mediaType: string; title: string; filename?: string }
  | { type: `data-${string}`; id?: string; data: unknown }
  | (({ type: `tool-${string}` } | { type: 'dynamic-tool'; toolName: string }) & {
      toolCallId: string;
      input: unknown;
      title?: string;
      toolMetadata?: Record<string, JsonValue>;
      providerExecuted?: boolean;
      callProviderMetadata?: ProviderOptions;
    } & AiSdkToolState);

/** A `UIMessage` of the AI SDK, versions 6 and 7. */
export interface AiSdkUIMessage {
  /** The `messageId` of its first event, or else `input-N` or `reply-N`, where N is the `seq` of the input. */
  id: string;
  role: 'system' | 'user' | 'assistant';
  /** That of the event which has its `messageId`. */
  metadata?: unknown;
  parts: AiSdkUIPart[];
}
