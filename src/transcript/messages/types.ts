/** The form of Anthropic's Messages API, or of OpenAI's Chat Completions API. */
export type MessageFormat = 'anthropic' | 'openai';

/** Which messages to give, and in what form. */
export interface MessageOptions<Format extends MessageFormat = MessageFormat> {
  /** `anthropic` unless given. */
  format?: Format;
  /** Only this many of the last messages, and more where a result would otherwise lose its call. */
  last?: number;
  /** A call without a result gets an error result that says why (the default), or is left out. */
  unanswered?: 'error' | 'drop';
  /** Rename calls whose id an earlier call has, for providers that refuse a repeated id. */
  uniqueIds?: boolean;
}

/** Something that was changed to make the messages valid. The log stays as it is. */
export interface Repair {
  kind: 'result_added' | 'call_dropped' | 'result_dropped' | 'call_renamed' | 'block_dropped' | 'text_mended';
  /** The record concerned, or the first record of its message. */
  seq: number;
  /** The id of the call, where one is concerned. */
  id?: string;
}

/** Messages ready for a model, and what it took to make them so. */
export interface Messages<Format extends MessageFormat = 'anthropic'> {
  messages: (Format extends 'openai' ? OpenAIMessage : AnthropicMessage)[];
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

/** Text in a message, in either format. */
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

/** Blocks of other types, such as documents, pass through as the log has them. */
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
