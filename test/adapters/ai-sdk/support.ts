import { AbstractChat, DefaultChatTransport, gateway, tool } from 'ai';
import { z } from 'zod';
import { chatHandlers, turnHandler } from '../../../src/adapters/ai-sdk/index.js';
import { deploy } from '../../support/deployment.js';

export const WAIT = { timeoutMs: 20_000 };
export const isVersion7 = gateway.specificationVersion === 'v4';

export const finish = (unified = 'stop') => ({
  type: 'finish',
  finishReason: { unified },
  usage: { inputTokens: { total: 3 }, outputTokens: { total: 4 } },
});
export const begins = (delta: string, type = 'text') => [
  { type: `${type}-start`, id: '0' },
  { type: `${type}-delta`, id: '0', delta },
];
export const ends = (delta: string) => [
  { type: 'text-delta', id: '0', delta },
  { type: 'text-end', id: '0' },
  finish(),
];
export const says = (text: string) => [...begins(text), ...ends('')];
export const call = (toolName: string, input: unknown, toolCallId = 'call_0') => ({
  type: 'tool-call',
  toolCallId,
  toolName,
  input: typeof input === 'string' ? input : JSON.stringify(input),
});
export const calls = (...made) => [...made, finish('tool-calls')];

/** A model that gives these responses in turn. A promise among a response's parts holds its stream there. */
export function scripted(...responses) {
  const prompts = [];
  async function* partsOf(response) {
    for (const each of response) yield* [(await each) ?? []].flat();
  }
  return {
    specificationVersion: gateway.specificationVersion,
    provider: 'script',
    modelId: 'script',
    supportedUrls: { '*/*': [/./] },
    prompts,
    async doStream({ prompt }) {
      prompts.push(JSON.parse(JSON.stringify(prompt)));
      const response = responses.shift() ?? refusal('The script has ended.');
      if (response instanceof Error) throw response;
      return { stream: ReadableStream.from(partsOf(response)) };
    },
  };
}

export const refusal = (message: string) => Object.assign(new Error(message), { statusCode: 400 });

export function gate<Value>(value?: Value) {
  let open: () => void;
  const opened = new Promise<Value>((resolve) => {
    open = () => resolve(value);
  });
  return Object.assign(opened, { open });
}

/** A tool that keeps a list of the amounts that it has paid. */
export function payments(more = {}) {
  const paid: number[] = [];
  const execute = ({ amount }) => `paid ${paid[paid.push(amount) - 1]}`;
  return { paid, tools: { pay: tool({ inputSchema: z.object({ amount: z.number() }), execute, ...more }) } };
}

export const stopWhen = ({ steps }) => steps.length >= 9;

/** A deployment whose pool `chat` runs this agent. */
export async function serve(agent, options = {}) {
  const deployment = await deploy();
  const handler = turnHandler(agent.model ? { stopWhen, ...agent } : agent, options);
  deployment.baton.agent({ pool: 'chat', retry: { initialMs: 5, attempts: 3 } }, handler);
  return deployment;
}

/** What `useChat` wraps, with its state in memory. */
class Page extends AbstractChat<never> {
  constructor({ messages, ...init }) {
    const state = {
      status: 'ready',
      messages,
      pushMessage: (message) => void state.messages.push(structuredClone(message)),
      popMessage: () => void state.messages.pop(),
      replaceMessage: (at, message) => void state.messages.splice(at, 1, structuredClone(message)),
      snapshot: structuredClone,
    };
    super({ ...init, state } as never);
  }

  /** Each message, as its texts and the states of its calls. */
  get shown(): string[] {
    return shownOf(this.messages);
  }

  get lastCalls() {
    return this.lastMessage.parts.filter(({ toolCallId }) => toolCallId);
  }
}

export const shownOf = (messages): string[] =>
  messages.map(({ parts }) =>
    parts.flatMap(({ text, state, toolCallId }) => (toolCallId ? state : (text ?? []))).join('|'),
  );

/** The handlers, and pages that reach them with no server between. */
export function site(baton, options = {}) {
  const authorize = (_, { id }) => ({ session: id, actor: 'ann' });
  const handlers = chatHandlers(baton, { pool: 'chat', authorize, ...options });
  const requests: Request[] = [];
  const fetch = (path: string, init?: RequestInit) => {
    const request = new Request(`http://localhost${path}`, init);
    requests.push(request.clone());
    return handlers.fetch(request);
  };
  const post = (path: string, body: unknown) =>
    fetch(path, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
  const history = async (id = 'c') => (await fetch(`/api/chat/${encodeURIComponent(id)}/messages`)).json();
  return {
    fetch,
    post,
    history,
    requests,
    session: baton.session('c'),
    stop: async (messageId?: string) => (await post('/api/chat/c/stop', { messageId })).json(),
    /** Loads the history, as a page does. */
    async open({ id = 'c', ...init } = {}) {
      const page = new Page({
        id,
        messages: await history(id),
        transport: new DefaultChatTransport({ fetch }),
        onError: ({ message }) => message.startsWith('RESUME') && page.resumeStream(),
        ...init,
      });
      return page;
    },
  };
}
