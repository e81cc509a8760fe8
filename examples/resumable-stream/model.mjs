import { MockLanguageModelV3 } from 'ai/test';

/** A model that says the given words, which may come from an async generator. */
export function saying(words) {
  async function* parts() {
    yield { type: 'text-start', id: 'text' };
    for await (const delta of words) yield { type: 'text-delta', id: 'text', delta };
    yield { type: 'text-end', id: 'text' };
    const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };
    yield { type: 'finish', finishReason: { unified: 'stop' }, usage };
  }
  return new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(parts()) }) });
}
