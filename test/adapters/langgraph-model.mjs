import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage, AIMessageChunk } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';

const usageOf = ({ input, output } = { input: 5, output: 7 }) => ({
  input_tokens: input,
  output_tokens: output,
  total_tokens: input + output,
});

/** A chat model whose `respond(messages, tools)` resolves `{ text, chunks, calls: [{ id, name, input }], usage }`. */
export class ScriptedChat extends BaseChatModel {
  constructor(respond, tools = []) {
    super({});
    Object.assign(this, { respond, tools, model: 'scripted-1' });
  }

  _llmType() {
    return 'scripted';
  }

  bindTools(tools) {
    return new ScriptedChat(this.respond, tools);
  }

  async _generate(messages) {
    const { text = '', calls = [], usage } = await this.respond(messages, this.tools);
    const tool_calls = calls.map(({ id, name, input }) => ({ id, name, args: input }));
    return {
      generations: [{ text, message: new AIMessage({ content: text, tool_calls, usage_metadata: usageOf(usage) }) }],
    };
  }

  async *_streamResponseChunks(messages, _options, manager) {
    const { text = '', chunks = text.split(/(?<= )/), calls = [], usage } = await this.respond(messages, this.tools);
    for await (const piece of chunks) {
      const chunk = new ChatGenerationChunk({ text: piece, message: new AIMessageChunk(piece) });
      yield chunk;
      await manager?.handleLLMNewToken(piece, undefined, undefined, undefined, undefined, { chunk });
    }
    const tool_call_chunks = calls.map(({ id, name, input }, index) => ({
      id,
      name,
      index,
      args: JSON.stringify(input),
    }));
    const message = new AIMessageChunk({ content: '', tool_call_chunks, usage_metadata: usageOf(usage) });
    yield new ChatGenerationChunk({ text: '', message });
  }
}
