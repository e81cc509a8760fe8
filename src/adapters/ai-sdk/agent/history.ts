import type { JSONValue, ModelMessage, ToolCallPart, ToolResultPart, ToolSet } from 'ai';
import type { Turn } from '../../../index.js';

type Output = ToolResultPart['output'];

/** What the model is given for a tool's output. */
export async function modelOutputOf(
  tool: ToolSet[string] | undefined,
  result: { toolCallId: string; input: unknown; output: unknown },
): Promise<Output> {
  if (tool?.toModelOutput) return tool.toModelOutput(result as never);
  const { output } = result;
  return typeof output === 'string' ? { type: 'text', value: output } : { type: 'json', value: output as JSONValue };
}

/** The results of a response's calls as the SDK gives them: in the calls' order, and with their options. */
async function resultsFor(results: ToolResultPart[], calls: ToolCallPart[], tools: ToolSet): Promise<ToolResultPart[]> {
  const byId = new Map(results.map((result) => [result.toolCallId, result]));
  const ordered: ToolResultPart[] = [];
  for (const { toolCallId, toolName, input, providerOptions } of calls) {
    const result = byId.get(toolCallId);
    if (!result) continue;
    let { output } = result;
    if (output.type === 'text' || output.type === 'json')
      output = await modelOutputOf(tools[toolName], { toolCallId, input, output: output.value });
    ordered.push({ providerOptions, ...result, output });
  }
  return ordered;
}

/** The conversation up to the turn's input. The log has what a tool returned, so its `toModelOutput` is applied here. */
export async function historyOf(turn: Turn, tools: ToolSet = {}): Promise<ModelMessage[]> {
  const messages: ModelMessage[] = (await turn.messages({ format: 'ai-sdk' })).messages;
  let calls: ToolCallPart[] = [];
  for (const message of messages) {
    if (message.role === 'assistant' && typeof message.content !== 'string')
      calls = message.content.filter((part) => part.type === 'tool-call');
    if (message.role === 'tool') message.content = await resultsFor(message.content as ToolResultPart[], calls, tools);
  }
  return messages;
}
