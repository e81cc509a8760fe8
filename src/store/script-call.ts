import { createHash } from 'node:crypto';
import { Command, type Redis } from 'ioredis';
import { SCRIPTS, type ScriptName } from './scripts.generated.js';

const UTF8 = { replyEncoding: 'utf8' } as const;
const NO_ARGUMENTS: [] = [];
const starts = new Map<string, string>();

/** One argument as it goes over the wire. */
export function bulk(text: string): string {
  return `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
}

/** One of the library's scripts, or one that brings its own Lua. */
export type Script = ScriptName | { name: string; source: string };

/** A call of a script. The arguments are already encoded, so that a caller can keep those that never change. */
export interface ScriptCall {
  script: Script;
  keyCount: number;
  /** Keys included. */
  argumentCount: number;
  encoded: string;
  /** Runs a script that a full Redis would refuse, as if it were flagged `allow-oom`. */
  evenWhenFull?: boolean;
}

export function scriptCall(script: Script, keys: string[], args: (string | number)[]): ScriptCall {
  let encoded = '';
  for (const key of keys) encoded += bulk(key);
  for (const arg of args) encoded += bulk(String(arg));
  return { script, keyCount: keys.length, argumentCount: keys.length + args.length, encoded };
}

/** Spares ioredis the copying and encoding of each argument, which would cost more than the rest of an append. */
class EncodedCommand extends Command {
  readonly #text: string;

  constructor(start: string, { keyCount, argumentCount, encoded }: ScriptCall) {
    super('evalsha', NO_ARGUMENTS, UTF8);
    const count = String(keyCount);
    this.#text = `*${argumentCount + 3}\r\n${start}$${count.length}\r\n${count}\r\n${encoded}`;
  }

  override toWritable(): string {
    return this.#text;
  }
}

/** By its hash, or with `whole` by its source, for a server that has not seen it. */
export function callScript(redis: Redis, call: ScriptCall, whole: boolean): Promise<unknown> {
  const { script, evenWhenFull } = call;
  const plain = typeof script === 'string' ? { name: script, source: SCRIPTS[script] } : script;
  const source = evenWhenFull ? plain.source.replace(/^#!lua\n/, '#!lua flags=allow-oom\n') : plain.source;
  const name = evenWhenFull ? `${plain.name} allow-oom` : plain.name;
  let start = whole ? bulk('EVAL') + bulk(source) : starts.get(name);
  if (start === undefined) {
    start = bulk('EVALSHA') + bulk(createHash('sha1').update(source).digest('hex'));
    starts.set(name, start);
  }
  return redis.sendCommand(new EncodedCommand(start, call)) as Promise<unknown>;
}
