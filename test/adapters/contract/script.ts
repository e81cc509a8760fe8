import { randomUUID } from 'node:crypto';
import type { Fixture } from '../../support/processes.js';
import { until } from '../../support/until.js';
import { startHost } from '../support.js';

export const USAGE = { input: 5, output: 7 };

export const call = (name: string, amount: number) => ({ name, input: { amount } });
export const calls = (...made) => ({ calls: made });
export const says = (text: string) => ({ text });
export const fails = (status: number, headers = {}) => ({ error: { message: `It said ${status}.`, status, headers } });
/** A reply that says what this turn's tools gave. */
export const sumsUp = ({ messages }) => says(`Got ${resultsOfTurn(messages).join(' and ')}.`);
/** One reply the first time that it is asked for, and another from then on. */
export function firstThen(first, then) {
  let times = 0;
  return (request) => {
    const reply = times++ === 0 ? first : then;
    return typeof reply === 'function' ? reply(request) : reply;
  };
}

const sinceInput = (messages, from = messages.findLastIndex(({ role }) => role === 'user')) => messages.slice(from + 1);
const resultsOfTurn = (messages) => sinceInput(messages).flatMap(({ role, text }) => (role === 'tool' ? text : []));

/** What the model replies and the tools do in one case, with a ledger of both. */
export class Script {
  readonly requests = [];
  /** Each run of a tool, as `pay 5`. */
  readonly effects: string[] = [];
  readonly signalled: string[] = [];
  readonly #replies;
  readonly #options;

  /**
   * `replies` has, for a prompt or a sub-agent's name, the model's replies in their order. Like a real model, it goes by
   * the conversation that it is sent. With `sameIds` every response numbers its calls from 0, and otherwise no id recurs.
   */
  constructor(replies, options: { sameIds?: boolean; tool?; decide? } = {}) {
    this.#replies = replies;
    this.#options = options;
  }

  async model(request) {
    this.requests.push(request);
    const { agent, messages } = request;
    const promptOf = ({ role, text }) =>
      role === 'user'
        ? Object.keys(this.#replies)
            .filter((prompt) => text.includes(prompt))
            .sort((a, b) => text.lastIndexOf(b) - text.lastIndexOf(a))[0]
        : undefined;
    const from = agent ? -1 : messages.findLastIndex(promptOf);
    const made = sinceInput(messages, from).filter((message) => message.calls?.length > 0).length;
    const planned = this.#replies[agent ?? (from >= 0 && promptOf(messages[from]))]?.[made];
    if (!planned) throw { message: `The script has no reply to ${JSON.stringify(messages)}`, status: 400, headers: {} };
    const { error, text = '', calls = [], hangs } = await (typeof planned === 'function' ? planned(request) : planned);
    if (error) throw error;
    const idOf = (at: number) => `call_${this.#options.sameIds ? at : randomUUID().replaceAll('-', '')}`;
    return { text, hangs, usage: USAGE, calls: calls.map((each, at) => ({ id: idOf(at), ...each })) };
  }

  async tool({ name, input }) {
    const effect = `${name} ${input.amount}`;
    this.effects.push(effect);
    return (await this.#options.tool?.(effect)) ?? `${effect} is done`;
  }

  decide(asked) {
    return this.#options.decide(asked);
  }
}

/** A process that runs a driver, on the script that it is given. */
export class Host {
  script: Script;
  readonly #process: Fixture;
  readonly #ready: Promise<unknown>;
  #commands = 0;

  constructor(driver: URL, env: NodeJS.ProcessEnv) {
    this.#process = startHost('./contract/host.mjs', env, driver.href);
    this.#process.listen((message) => this.#answer(message));
    this.#ready = this.#process.next('ready', 50_000);
    this.#ready.catch(() => undefined);
  }

  async command(command: string, body: object) {
    await this.#ready;
    const id = ++this.#commands;
    this.#process.send({ command, id, body });
    const { value, stack } = await this.#process.next((said) => said.type === 'done' && said.id === id, 50_000);
    if (stack) throw new Error(stack);
    return value;
  }

  kill(): Promise<void> {
    return this.#process.stop();
  }

  output(): string {
    return this.#process.output();
  }

  async #answer({ type, id, body }): Promise<void> {
    if (type === 'signalled') this.script.signalled.push(body.name);
    if (!['model', 'tool', 'decide'].includes(type)) return;
    const answer = await (async () => ({ value: await this.script[type](body) }))().catch((error) => ({
      error: { ...error, message: error.message },
    }));
    this.#process.send({ id, ...answer });
  }
}

/** Holds a reply or a tool until `open` is called. */
export function hold<Value>(value?: Value) {
  let open: () => void;
  let entered = false;
  const opened = new Promise<Value>((resolve) => {
    open = () => resolve(value);
  });
  const enter = () => {
    entered = true;
    return opened;
  };
  return { open, enter, entered: () => until(() => entered, { timeoutMs: 50_000, what: 'the host to get there' }) };
}
