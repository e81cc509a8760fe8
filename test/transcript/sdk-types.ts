// Compiled by messages.test.ts, never run.
import type { MessageParam } from '@anthropic-ai/sdk/resources/messages';
import type * as ai6 from 'ai';
import type * as ai7 from 'ai-7';
import type { ChatCompletionMessageParam } from 'openai/resources/chat/completions';
import { Conversation } from '../../src/transcript/messages.js';

const conversation = new Conversation({ partial: false });

export const byDefault: MessageParam[] = conversation.messages({ last: 2 }).messages;
export const anthropic: MessageParam[] = conversation.messages({ format: 'anthropic' }).messages;
export const openai: ChatCompletionMessageParam[] = conversation.messages({ format: 'openai' }).messages;
// @ts-expect-error One provider's messages are not the other's.
export const mixed: MessageParam[] = conversation.messages({ format: 'openai' }).messages;

export const model6: ai6.ModelMessage[] = conversation.messages({ format: 'ai-sdk' }).messages;
export const model7: ai7.ModelMessage[] = conversation.messages({ format: 'ai-sdk' }).messages;
export const ui6: ai6.UIMessage[] = conversation.messages({ format: 'ai-sdk-ui' }).messages;
export const ui7: ai7.UIMessage[] = conversation.messages({ format: 'ai-sdk-ui' }).messages;
// @ts-expect-error What a page shows is not what a model is given.
export const shown: ai6.ModelMessage[] = conversation.messages({ format: 'ai-sdk-ui' }).messages;
