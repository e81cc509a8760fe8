import { fieldsOf } from '../../util/objects.js';
import {
  addTo,
  callsIn,
  isMessage,
  isResult,
  preservedBy,
  type Row,
  responseOf,
  resultsIn,
  startsAfresh,
  timeOf,
} from './claude-rows.js';

const byTime = (a: Row, b: Row): number => (timeOf(a) < timeOf(b) ? -1 : Number(timeOf(a) > timeOf(b)));

/** Finds the rows that are live. The tests hold it to the SDK's `getSessionMessages`. */
export class RowTree {
  /** The last copy of each row, in the order of the first. */
  readonly #rows = new Map<string | undefined, Row>();
  readonly #parents = new Map<string, string | undefined>();
  readonly #children = new Map<string | undefined, Set<string>>();
  /** The rows from the root to the latest message, and beside them those of parallel calls. */
  readonly live: Row[];
  /** The rows that are no messages and hang from the latest one, but not those on the way to an abandoned message. */
  readonly trailing: Row[];
  /** A live row names one that is not here. */
  readonly incomplete: boolean;

  /** `written` has every copy, in the log's order. */
  constructor(written: Row[]) {
    for (const row of written) this.#rows.set(row.uuid, row);
    for (const row of this.#rows.values()) this.#link(row.uuid, row.parent);
    this.#relinkCopiedResults();
    for (const row of this.#rows.values()) this.#relinkPreserved(row);
    const path = this.#pathTo(this.#latestMessage(written));
    this.live = this.#withParallelCalls(path);
    this.trailing = this.#below(path.at(-1));
    const named = path.flatMap((row) => [this.#parents.get(row.uuid) ?? [], preservedBy(row)?.uuids ?? []].flat());
    this.incomplete = path.length === 0 ? written.length > 0 : named.some((uuid) => !this.#rows.has(uuid));
  }

  #link(uuid: string, parent: string | undefined): void {
    if (!this.#rows.has(uuid)) return;
    this.#children.get(this.#parents.get(uuid))?.delete(uuid);
    this.#parents.set(uuid, parent);
    this.#children.set(parent, (this.#children.get(parent) ?? new Set<string>()).add(uuid));
  }

  #parentOf(row: Row): Row | undefined {
    return this.#rows.get(this.#parents.get(row.uuid));
  }

  #childrenOf(uuid: string): Row[] {
    return [...(this.#children.get(uuid) ?? [])].flatMap((child) => this.#rows.get(child) ?? []);
  }

  /** A result that a compaction copied still names the call from before it. */
  #relinkCopiedResults(): void {
    let compactedAt = '';
    let previous: Row | undefined;
    for (const row of this.#rows.values()) {
      const namesCall = row.parent !== undefined && row.record.sourceToolAssistantUUID === row.parent;
      if (startsAfresh(row)) compactedAt = timeOf(row);
      else if (previous && namesCall && timeOf(row) && timeOf(row) <= compactedAt) this.#link(row.uuid, previous.uuid);
      previous = row;
    }
  }

  /** Preserved rows stay where they were written, and stand between the summary and what follows it. */
  #relinkPreserved(boundary: Row): void {
    const preserved = preservedBy(boundary);
    if (!preserved) return;
    const { anchor, uuids, listsAll } = preserved;
    if (listsAll && !uuids.every((uuid) => this.#rows.has(uuid))) return;
    for (const [at, uuid] of (listsAll ? uuids : uuids.slice(0, 1)).entries())
      this.#link(uuid, uuids[at - 1] ?? anchor);
    for (const { uuid } of this.#childrenOf(anchor)) if (uuid !== uuids[0]) this.#link(uuid, uuids.at(-1));
  }

  /** How late each row was written. A result that came after the conversation had moved on counts as its call does. */
  #recency(written: Row[]): Map<string | undefined, number> {
    const recency = new Map<string | undefined, number>();
    const late = new Set<string | undefined>();
    let [movedOnAt, response]: [string, string | undefined] = ['', undefined];
    for (const [at, row] of written.entries()) {
      const { type, subtype, isMeta, madeBy } = row.record;
      const isLate = isResult(row)
        ? this.#rows.get(row.uuid) === row && timeOf(this.#rows.get(row.parent)) < movedOnAt
        : late.has(row.parent) && (type === 'attachment' || subtype === 'turn_duration');
      recency.set(row.uuid, isLate ? (recency.get(row.parent) ?? -1) : at);
      if (isLate) late.add(row.uuid);
      const isPrompt = type === 'user' && !isMeta && !isResult(row);
      const isNewResponse = type === 'assistant' && madeBy === 'model' && responseOf(row) !== response;
      if ((isPrompt || isNewResponse) && !row.aside && timeOf(row) > movedOnAt)
        [movedOnAt, response] = [timeOf(row), responseOf(row)];
    }
    return recency;
  }

  /** The message at or above the latest row that nothing follows. */
  #latestMessage(written: Row[]): Row | undefined {
    const counts = ({ aside, record }: Row): boolean =>
      !aside && record.type !== 'progress' && fieldsOf(record.attachment).type !== 'fork_briefing';
    const recency = this.#recency(written);
    const leaves = [...this.#rows.values()].filter((row) => counts(row) && !this.#childrenOf(row.uuid).some(counts));
    const seen = new Set<Row>();
    for (const leaf of leaves.sort((a, b) => (recency.get(b.uuid) ?? -1) - (recency.get(a.uuid) ?? -1))) {
      for (let row: Row | undefined = leaf; row && !seen.has(row); row = this.#parentOf(row)) {
        if (isMessage(row)) return row;
        seen.add(row);
      }
    }
    return undefined;
  }

  #pathTo(last: Row | undefined): Row[] {
    const path = new Set<Row>();
    for (let row = last; row && !path.has(row); row = this.#parentOf(row)) path.add(row);
    return [...path].reverse();
  }

  /** A result's parent is its own call, so parallel calls branch. They stand after their response's last row on the path. */
  #withParallelCalls(path: Row[]): Row[] {
    const responses = new Map<string, Row[]>();
    const keys = new Map<Row | undefined, string>();
    const callers = new Map<string, Row>();
    const results = new Map<string | undefined, Row[]>();
    const onPath = new Set(path);
    const answered = new Set(path.flatMap(resultsIn));
    const unplaced: [Row, number][] = [];
    let compactions = 0;
    for (const row of this.#rows.values()) {
      if (startsAfresh(row)) compactions++;
      if (isResult(row) && !onPath.has(row)) unplaced.push([row, compactions]);
      const response = responseOf(row);
      if (response === undefined) continue;
      keys.set(row, `${compactions} ${response}`);
      addTo(responses, `${compactions} ${response}`, row);
      for (const id of callsIn(row)) callers.set(`${compactions} ${id}`, row);
    }
    const place = (result: Row, caller: Row | undefined): boolean => {
      if (!keys.has(caller)) return false;
      addTo(results, keys.get(caller), result);
      for (const id of resultsIn(result)) answered.add(id);
      return true;
    };
    // One that hangs from another row, such as a hook's, is found by its call.
    for (const [result, after] of unplaced.filter(([row]) => !place(row, this.#parentOf(row)))) {
      const caller = callers.get(`${after} ${resultsIn(result).find((id) => !answered.has(id))}`);
      if (caller?.aside === result.aside) place(result, caller);
    }
    const lastOnPath = new Map(path.map((row) => [keys.get(row), row]));
    return path.flatMap((row) => {
      const key = keys.get(row);
      if (key === undefined || lastOnPath.get(key) !== row) return [row];
      const siblings = (responses.get(key) ?? []).filter((each) => !onPath.has(each));
      return [row, ...siblings.sort(byTime), ...(results.get(key) ?? []).sort(byTime)];
    });
  }

  #below(last: Row | undefined): Row[] {
    const seen = new Set(this.live);
    const abandoned = new Set<Row>();
    for (const message of this.#rows.values()) {
      if (!isMessage(message) || message.aside) continue;
      for (
        let row: Row | undefined = message;
        row && !seen.has(row) && !abandoned.has(row);
        row = this.#rows.get(row.parent)
      )
        abandoned.add(row);
    }
    const below: Row[] = [];
    const stack = last ? [last] : [];
    for (let row = stack.pop(); row; row = stack.pop()) {
      if (row !== last && !abandoned.has(row)) below.push(row);
      const next = this.#childrenOf(row.uuid).filter((child) => !isMessage(child) && !seen.has(child));
      for (const child of next.sort(byTime).reverse()) {
        seen.add(child);
        stack.push(child);
      }
    }
    return below;
  }
}
