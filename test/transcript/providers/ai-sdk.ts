// The AI SDK checks its messages itself, so its rules are its own schemas and functions, in both versions.
import * as ai6 from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import * as ai7 from 'ai-7';
import { MockLanguageModelV4 } from 'ai-7/test';
import { rules, strings } from './rules.js';

globalThis.AI_SDK_LOG_WARNINGS = false;

const doGenerate = async () => ({
  content: [],
  finishReason: { unified: 'stop' },
  usage: { inputTokens: {}, outputTokens: {} },
  warnings: [],
});
export const VERSIONS = [
  { version: 6, ai: ai6, Model: MockLanguageModelV3 },
  { version: 7, ai: ai7, Model: MockLanguageModelV4 },
];

/** What a provider is given for the messages. No file is downloaded. */
export async function promptOf({ ai, Model }, messages, options = {}) {
  const model = new Model({ doGenerate, supportedUrls: { '*/*': [/./] } });
  await ai.generateText({ model, messages, experimental_download: async (urls) => urls.map(() => null), ...options });
  return model.doGenerateCalls[0].prompt;
}

async function failures(check) {
  const outcomes = await Promise.allSettled(VERSIONS.map(check));
  return outcomes.flatMap(({ reason }, at) => (reason ? [`version ${VERSIONS[at].version}: ${reason.message}`] : []));
}

const partsOf = (message, type) =>
  Array.isArray(message?.content) ? message.content.filter((part) => part.type === type) : [];

/** What the SDK leaves for its providers to refuse. */
export const checkModelOrder = rules((messages, { need }) => {
  for (const [index, message] of [...messages, undefined].entries()) {
    const calls = partsOf(messages[index - 1], 'tool-call').filter((call) => !call.providerExecuted);
    const results = message?.role === 'tool' ? message.content : [];
    const [asked, answered] = [calls, results].map((parts) =>
      parts.map((part) => `${part.toolCallId} ${part.toolName}`).sort(),
    );
    need(asked.join() === answered.join(), 'each call has one result, in the next message');
    need(new Set(calls.map((call) => call.toolCallId)).size === calls.length, "a call's id is unique in its message");
    need(!message || message.content.length > 0, 'a message is not empty');
    need(message?.content.at(-1)?.type !== 'reasoning', 'a message does not end in reasoning');
    for (const { output } of results) need(output?.type !== 'error-text' || output.value, 'an error is not empty');
  }
  need(
    strings(messages).every((text) => text.isWellFormed()),
    'text is valid Unicode',
  );
});

export async function checkModelMessages(messages) {
  if (messages.length === 0) return [];
  const refused = await failures(async (sdk) => {
    for (const message of messages) sdk.ai.modelMessageSchema.parse(message);
    await promptOf(sdk, messages, { allowSystemInMessages: false });
  });
  return [...checkModelOrder(messages), ...refused];
}

export const checkUIOrder = rules((messages, { need }) => {
  need(new Set(messages.map(({ id }) => id)).size === messages.length, "a message's id is unique");
  need(
    messages.every(({ parts }) => parts.some(({ type }) => type !== 'step-start')),
    'a message is not empty',
  );
});

export async function checkUIMessages(messages) {
  if (messages.length === 0) return [];
  const isOpen = ({ state }) => state === 'input-available' || state?.startsWith('approval-');
  const refused = await failures(async (sdk) => {
    const converted = await sdk.ai.convertToModelMessages(await sdk.ai.validateUIMessages({ messages }));
    if (converted.length === 0 || messages.some(({ parts }) => parts.some(isOpen))) return;
    await promptOf(sdk, converted, { allowSystemInMessages: true });
  });
  return [...checkUIOrder(messages), ...refused];
}
