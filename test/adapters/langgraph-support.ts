import { randomUUID } from 'node:crypto';
import { tool } from '@langchain/core/tools';
import { MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { vi } from 'vitest';
import { z } from 'zod';
import { turnHandler } from '../../src/adapters/langgraph/index.js';
import { questionsOf, withAgent } from '../features/turns/support.js';
import { collect } from '../support/deployment.js';
import { ScriptedChat } from './langgraph-model.mjs';

vi.stubEnv('LANGSMITH_TRACING', 'false');
vi.stubEnv('LANGCHAIN_TRACING_V2', 'false');

export const prompt = (content) => ({ type: 'user_input', content });
export const callOf = (name, amount) => ({ id: `call_${randomUUID().slice(0, 8)}`, name, input: { amount } });
export const failure = (status) => Object.assign(new Error(`It said ${status}.`), { status });
export const toolOf = (name, run) => tool(run, { name, schema: z.object({ amount: z.number() }) });

export const builderOf = (nodes, state = MessagesAnnotation) =>
  new StateGraph(state).addSequence(nodes).addEdge(START, Object.keys(nodes)[0]);
export const graphOf = (nodes, options?) => builderOf(nodes).compile(options);

/** Makes these calls for each prompt, with new ids every time, and then says what they gave. */
export const caller = (...calls) =>
  new ScriptedChat((messages) => {
    const since = messages.slice(messages.findLastIndex(({ type }) => type === 'human'));
    const results = since.filter(({ type }) => type === 'tool').map(({ text }) => text);
    return results.length > 0
      ? { text: results.join(', ') }
      : { calls: calls.map(([name, amount]) => callOf(name, amount)) };
  });

/** A session whose turns run the graph. */
export async function serve(graph, options?, connection?) {
  const served = await withAgent(turnHandler(graph, options), { retry: { initialMs: 1, attempts: 3 } }, connection);
  const { session } = served;
  return {
    ...served,
    send: async (text = 'Go.') => (await session.send(prompt(text))).lastSeq,
    request: (text = 'Go.') => session.turns.request(prompt(text)),
    replyTo: async (turn) => replyOf(await session.turns.wait(turn)),
    /** Waits for just these prompts to be open, and gives each its answer. */
    async answer(answers) {
      const open = await questionsOf(session, Object.keys(answers).length);
      for (const [text, answer] of Object.entries(answers)) {
        const question = open.find(({ prompt }) => prompt.endsWith(text));
        if (!question) throw new Error(`${text} is not among ${JSON.stringify(open)}`);
        await session.answer(question.id, answer);
      }
    },
  };
}

export const replyOf = ({ status, reply, error }) =>
  status === 'completed' ? reply[0]?.content : `${status}: ${error?.message}`;
export const callsIn = async (session) => (await collect(session.audit())).filter(({ kind }) => kind === 'tool_call');

/** The conversation, a line for each message. */
export async function linesOf(session) {
  const { messages } = await session.messages({ format: 'openai' });
  const textOf = (content) => (Array.isArray(content) ? content.map(({ text }) => text).join('') : (content ?? ''));
  const callsOf = (calls = []) => calls.map((call) => call.function.name + call.function.arguments).join(' ');
  return messages.map(({ role, content, tool_calls }) => `${role}: ${textOf(content)}${callsOf(tool_calls)}`);
}
