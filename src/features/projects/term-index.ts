const WORD = /[\p{L}\p{N}][\p{L}\p{M}\p{N}]*/gu;
const UNSPACED = /([\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}ー]+)/u;

/** How many terms of a query count, rarest first, and how many items each puts forward, newest first. */
const MAX_QUERY_TERMS = 32;
const MAX_ITEMS_PER_TERM = 1_000;

/** Lets 'tests' find 'test', and 'retries' find 'retry' and 'cookies' 'cookie'. */
function stem(word: string): string {
  return word.length < 4
    ? word
    : word
        .replace(/(?<![su])s$/, '')
        .replace(/(?<=..)ie$/, 'y')
        .replace(/(?<=ss|x|[cs]h)e$/, '');
}

/** The distinct terms of a text. Scripts that have no spaces give each character and each pair. */
export function termsOf(text: string): string[] {
  const terms = new Set<string>();
  for (const word of text.normalize('NFKC').toLowerCase().match(WORD) ?? []) {
    for (const part of word.split(UNSPACED)) {
      if (UNSPACED.test(part)) {
        let previous = '';
        for (const character of part) {
          terms.add(character).add(previous + character);
          previous = character;
        }
      } else if (part) terms.add(stem(part));
    }
  }
  return [...terms];
}

export interface IndexQuery<Item> {
  /** Each term with its weight. */
  terms: Map<string, number>;
  limit: number;
  accept: (item: Item) => boolean;
  /** A factor on an item's score, of at most 1. */
  favour?: (item: Item) => number;
}

interface TermList {
  handles: number[];
  weight: number;
}

/** Where `value` is, or would be, in an ascending list. */
function placeOf(list: number[], value: number): number {
  let low = 0;
  for (let high = list.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if ((list[middle] as number) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** An inverted index. An item scores the weight of each term that it has, times how rare that term is. */
export class TermIndex<Item> {
  readonly #postings = new Map<string, number[]>();
  readonly #items = new Map<number, Item>();
  #added = 0;
  /** Scratch space by handle, all zero between searches. */
  #scores = new Float64Array(0);

  /** Gives the handle to remove the item by. */
  add(item: Item, terms: string[]): number {
    const handle = this.#added++;
    this.#items.set(handle, item);
    for (const term of terms) {
      const handles = this.#postings.get(term);
      if (handles) handles.push(handle);
      else this.#postings.set(term, [handle]);
    }
    return handle;
  }

  remove(handle: number, terms: string[]): void {
    this.#items.delete(handle);
    for (const term of terms) {
      const handles = this.#postings.get(term) ?? [];
      handles.splice(placeOf(handles, handle), 1);
      if (handles.length === 0) this.#postings.delete(term);
    }
  }

  /**
   * The best items. Work is bounded: a common term puts forward only its newest items,
   * though it adds to the score of any that another term puts forward.
   */
  search(query: IndexQuery<Item>): Item[] {
    const lists = [...query.terms]
      .flatMap(([term, weight]) => {
        const handles = this.#postings.get(term);
        if (!handles) return [];
        // Whole numbers add up to the same in any order, so ties are ties.
        return [{ handles, weight: Math.ceil(1e6 * weight * Math.log(1 + this.#items.size / handles.length)) }];
      })
      .sort((one, other) => other.weight - one.weight)
      .slice(0, MAX_QUERY_TERMS);
    const found = this.#rank(lists, MAX_ITEMS_PER_TERM, query);
    // A narrow filter, or a high limit, may need the older items after all.
    const wasCut = lists.some(({ handles }) => handles.length > MAX_ITEMS_PER_TERM);
    return found.length < query.limit && wasCut ? this.#rank(lists, Infinity, query) : found;
  }

  #rank(lists: TermList[], depth: number, { limit, accept, favour }: IndexQuery<Item>): Item[] {
    if (this.#scores.length < this.#added) this.#scores = new Float64Array(2 * this.#added);
    const scores = this.#scores;
    const candidates: number[] = [];
    const cut: (TermList & { oldestCounted: number })[] = [];
    for (const { handles, weight } of lists) {
      const end = Math.max(0, handles.length - depth);
      for (let at = handles.length - 1; at >= end; at--) {
        const handle = handles[at] as number;
        if (scores[handle] === 0) candidates.push(handle);
        scores[handle] = (scores[handle] as number) + weight;
      }
      if (end > 0) cut.push({ handles, weight, oldestCounted: handles[end] as number });
    }

    const uncounted = cut.reduce((sum, { weight }) => sum + weight, 0);
    const best: { item: Item; score: number }[] = [];
    let bar = 0;
    for (const handle of candidates) {
      // Begins at the most that the item could score, and gives up once that is too little.
      let score = (scores[handle] as number) + uncounted;
      scores[handle] = 0;
      for (let at = 0; at < cut.length && score > bar; at++) {
        const { handles, weight, oldestCounted } = cut[at] as (typeof cut)[number];
        if (handle >= oldestCounted || handles[placeOf(handles, handle)] !== handle) score -= weight;
      }
      if (score <= bar) continue;
      const item = this.#items.get(handle) as Item;
      if (favour) score *= favour(item);
      if (score <= bar || !accept(item)) continue;
      best.splice(best.findLastIndex((other) => other.score >= score) + 1, 0, { item, score });
      if (best.length > limit) best.pop();
      if (best.length === limit) bar = best.at(-1)?.score ?? 0;
    }
    return best.map(({ item }) => item);
  }
}
