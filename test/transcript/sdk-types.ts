// Compiled by messages.test.ts, never run.
import type { MessageParam } from '@anthropic-ai/sdk/resources/messages';
import type { ChatCompletionMessageParam } from 'openai/resources/chat/completions';
import { Conversation } from '../../src/transcript/messages.js';

const conversation = new Conversation({ partial: false });

export const byDefault: MessageParam[] = conversation.messages({ last: 2 }).messages;
export const anthropic: MessageParam[] = conversation.messages({ format: 'anthropic' }).messages;
export const openai: ChatCompletionMessageParam[] = conversation.messages({ format: 'openai' }).messages;
// @ts-expect-error One provider's messages are not the other's.
export const mixed: MessageParam[] = conversation.messages({ format: 'openai' }).messages;
