import { fieldsOf } from '../../../util/objects.js';

/** Holds back the events of a run that is replayed, so that the user's listeners hear of each thing once. */
export class Listeners {
  /** Whether all that the run has done since it last asked the model was stored already. */
  replaying: boolean;
  /** By call id. The SDK says that a tool starts before it is known whether it may, or has run already. */
  readonly #starts = new Map<unknown, (() => void)[]>();
  readonly #running = new Set<unknown>();

  constructor(replaying: boolean) {
    this.replaying = replaying;
  }

  /** `args` are those of the SDK's `emit`, and `tell` passes them on. */
  hear(args: unknown[], tell: () => void): void {
    const { callId } = fieldsOf(fieldsOf(args.at(-1)).toolCall);
    if (args[0] === 'agent_tool_start') this.#starts.set(callId, [...(this.#starts.get(callId) ?? []), tell]);
    else if (args[0] === 'agent_tool_end' ? this.#running.has(callId) : !this.replaying) tell();
  }

  started(callId: string): void {
    for (const tell of this.#starts.get(callId) ?? []) tell();
  }

  /** The call runs here, so its end is news. */
  running(callId: string): void {
    this.#running.add(callId);
  }
}
