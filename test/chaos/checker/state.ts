// Works out a session's values, steps, lifecycle and summary from its log, and holds what its owners saw against that.
import { isDeepStrictEqual } from 'node:util';
import { type Json, type LogRecord, ofType, type Subject, timeOf } from './evidence.js';
import { beginningOf } from './forks.js';
import { overlapping } from './losses.js';

/** Begins the key of a recorded response, which outlasts a rewind. */
const RECORDING = 'baton.model:';

/** Without `finished` it is under way, or was interrupted. */
type Steps = Record<string, { finished?: { result: Json } }>;

export class WorkingState {
  values: Record<string, Json> = {};
  state: string | undefined;
  /** The starts of steps that were neither finished nor interrupted, and so could have their effect. */
  readonly firstStarts: { key: string; fence: number }[] = [];
  #steps: Steps = {};
  readonly #checkpoints = new Map<number, { values: Record<string, Json>; steps: Steps }>();
  #fence = 0;

  constructor(private readonly subject: Subject) {
    // How a rewind stores its changes is Baton's affair. What they must be follows from its marker.
    const { log } = subject;
    for (
      let at = 0;
      at < log.length;
      at += 1 + (log[at].event.type === 'rewound' ? (log[at].event.followedBy ?? 0) : 0)
    )
      this.#add(log[at]);
  }

  /** The load records one request. */
  get response(): Json {
    return this.#recordings[0]?.[1].finished?.result ?? null;
  }

  get #recordings() {
    return Object.entries(this.#steps).filter(([key]) => key.startsWith(RECORDING));
  }

  #add(record: LogRecord): void {
    const { seq, event } = record;
    const step = this.#steps[event.key];
    this.values = { ...this.values, ...this.#setsOf(record) };
    switch (event.type) {
      case 'baton.created':
        this.state = event.lifecycle?.initial;
        break;
      case 'baton.state_changed':
        if (event.from !== this.state || !this.subject.log[0].event.lifecycle?.states[event.from].includes(event.to))
          this.subject.report(3, `seq ${seq} moves from ${event.from} to ${event.to} in the state ${this.state}`);
        this.state = event.to;
        break;
      case 'baton.acquired':
        this.#fence = event.fence;
        break;
      case 'baton.step_started':
        if (step?.finished) this.subject.report(3, `seq ${seq} starts the finished step ${event.key} again`);
        if (!step) this.firstStarts.push({ key: event.key, fence: this.#fence });
        this.#steps[event.key] = {};
        break;
      case 'baton.step_finished':
        if (step && !step.finished) this.#steps[event.key] = { finished: { result: event.result } };
        else this.subject.report(3, `seq ${seq} finishes the step ${event.key}, which is not under way`);
        break;
      case 'baton.step_failed':
        delete this.#steps[event.key];
        break;
      case 'checkpoint':
        this.#checkpoints.set(event.promptIndex, { values: this.values, steps: { ...this.#steps } });
        break;
      case 'rewound':
        this.#rewind(record);
        break;
      case 'observed':
        if (seq > (beginningOf(this.subject.log)?.seq ?? 0)) this.#compare(record);
    }
  }

  /** A fork may end between an event and the values of its batch, and then has only those before its end. */
  #setsOf({ seq, event }: LogRecord): Record<string, Json> {
    const { log } = this.subject;
    const later = event.sets && log[0].event.forkedFrom ? log.slice(seq) : [];
    const end = later.findIndex((each) => !/^(baton\.value|in_flight_end)$/.test(each.event.type));
    if (later[end]?.event.type !== 'baton.published') return event.sets;
    const copied = later.slice(0, end).map((each) => each.event.name);
    return Object.fromEntries(Object.entries(event.sets).filter(([name]) => copied.includes(name)));
  }

  #rewind({ seq, event }: LogRecord): void {
    const checkpoint = this.#checkpoints.get(event.toPromptIndex);
    if (!checkpoint) {
      this.subject.report(3, `seq ${seq} rewinds to a checkpoint that is not in the log`);
      return;
    }
    this.values = checkpoint.values;
    this.#steps = { ...checkpoint.steps, ...Object.fromEntries(this.#recordings) };
  }

  /** Only the owner changes these, so what it read is what the records before its note add up to. */
  #compare(record: LogRecord): void {
    const { seq, event } = record;
    const { run, report, excuse } = this.subject;
    const keys = Object.keys(event.results ?? {});
    const results = Object.fromEntries(keys.map((key) => [key, this.#steps[key]?.finished?.result]));
    const truth = { values: this.values, results, response: this.response, state: this.state ?? null };
    for (const [name, value] of Object.entries(truth)) {
      if (event[name] === undefined || isDeepStrictEqual(event[name], value)) continue;
      if (overlapping(run.failovers, timeOf(record)).some(({ twoPrimaries }) => twoPrimaries)) excuse('reads');
      else report(7, `seq ${seq} saw the ${name} ${JSON.stringify(event[name])}, and not ${JSON.stringify(value)}`);
    }
  }
}

/** The load reports each tool call in a response and again as `tool_use`. */
export function summaryOf(log: LogRecord[]) {
  const eventsOf = (type: string) => ofType(log, type).map(({ event }) => event);
  return {
    tokenTotal: eventsOf('llm_response').reduce((sum, { usage }) => sum + usage.input + usage.output, 0),
    toolCallCount: new Set([
      ...eventsOf('tool_use').map(({ id }) => id),
      ...eventsOf('llm_response').map(({ content }) => content[0].id),
    ]).size,
    toolErrorCount: eventsOf('tool_result').filter(({ isError }) => isError).length,
    iterationCount: eventsOf('in_flight_start').length,
  };
}
