import {
  BaseStore,
  type IndexConfig,
  InMemoryStore,
  type Operation,
  type OperationResults,
  type PutOperation,
} from '@langchain/langgraph-checkpoint';
import { z } from 'zod';
import type { Baton, Session, SessionEvent, SessionRecord } from '../../index.js';
import { defined } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import { ifFound } from '../shared/errors.js';
import { type Fold, Mirror } from '../shared/mirror.js';
import { digestOf } from '../shared/steps.js';

/** For `new BatonStore`. */
export interface BatonStoreOptions {
  /** The session whose log holds the items. The default is `langgraph-store`. */
  id?: string;
  /** The project in which that session is created. */
  project?: string;
  /** As for `InMemoryStore`: with it, `search` ranks by a `query`. */
  index?: IndexConfig;
}

/** By a digest of each text that was embedded. */
type Vectors = Record<string, number[]>;
type Embed = (texts: string[]) => Promise<number[][]>;

interface Put extends SessionEvent, PutOperation {
  type: 'langgraph.put';
  vectors?: Vectors;
}

const putSchema = z.object({ key: z.string(), value: z.looseObject({}).nullable() });
const isPut = (operation: Operation): operation is PutOperation => 'value' in operation;

/** LangGraph's own store, so that filters, paths and ranking are exactly its own, with `embed` for the items. */
function memoryStore(index: IndexConfig | undefined, embed: Embed): InMemoryStore {
  if (!index) return new InMemoryStore();
  const embeddings = { embedDocuments: embed, embedQuery: (text: string) => index.embeddings.embedQuery(text) };
  return new InMemoryStore({ index: { ...index, embeddings: embeddings as IndexConfig['embeddings'] } });
}

/** The items that a log's puts add up to. */
class Items implements Fold {
  readonly memory: InMemoryStore;
  #vectors: Vectors = {};

  constructor(index: IndexConfig | undefined) {
    this.memory = memoryStore(index, async (texts) => {
      const stored = texts.flatMap((text) => [this.#vectors[digestOf(text)]].filter((vector) => vector !== undefined));
      // The item was stored under other index settings.
      return stored.length === texts.length ? stored : (index as IndexConfig).embeddings.embedDocuments(texts);
    });
  }

  async add({ event, ts }: SessionRecord): Promise<void> {
    if (event.type !== 'langgraph.put') return;
    const { namespace, key, value, index, vectors = {} } = event as Put;
    this.#vectors = vectors;
    const [earlier] = await this.memory.batch([
      { namespace, key },
      { namespace, key, value, index },
    ]);
    const item = await this.memory.get(namespace, key);
    if (item) Object.assign(item, { updatedAt: new Date(ts) }, !earlier && { createdAt: new Date(ts) });
  }
}

/** LangGraph's long-term memory, shared by all threads and hosts. Its items are the log of one session. */
export class BatonStore extends BaseStore {
  readonly #baton: Baton;
  readonly #options: BatonStoreOptions;
  readonly #session: Session;
  readonly #items: Mirror<Items>;
  #held = false;

  constructor(baton: Baton, options: BatonStoreOptions = {}) {
    super();
    this.#baton = baton;
    this.#options = options;
    this.#session = baton.session(options.id ?? 'langgraph-store');
    this.#items = new Mirror(this.#session, () => new Items(options.index));
  }

  /** Reads see the items as they were before the batch. Its puts are stored together, or not at all. */
  async batch<Operations extends readonly Operation[]>(operations: Operations): Promise<OperationResults<Operations>> {
    const reads = operations.filter((operation) => !isPut(operation));
    const memory = reads.length > 0 ? await this.#items.read((items) => items.memory) : undefined;
    const found: unknown[] = structuredClone((await memory?.batch(reads)) ?? []);
    const puts = await this.#eventsOf(operations.filter(isPut));
    if (puts.length > 0) await this.#append(puts);
    return operations.map((operation) => (isPut(operation) ? null : found.shift())) as OperationResults<Operations>;
  }

  /** A store of their own refuses the puts that no host could replay, and says which texts each has to embed. */
  async #eventsOf(puts: PutOperation[]): Promise<Put[]> {
    const { index } = this.#options;
    const texts: string[][] = puts.map(() => []);
    for (const [at, put] of puts.entries()) {
      validate(putSchema, put, 'put');
      const note: Embed = async (wanted) => wanted.map((text) => [texts[at]?.push(text) ?? 0]);
      await memoryStore(index, note).batch([put]);
    }
    const all = texts.flat();
    const embedded = index && all.length > 0 ? [...(await index.embeddings.embedDocuments(all))] : [];
    return puts.map(({ namespace, key, value, index }, at) => {
      const vectors = (texts[at] ?? []).map((text) => [digestOf(text), Array.from(embedded.shift() ?? [])]);
      const stored = vectors.length > 0 ? Object.fromEntries(vectors) : undefined;
      return defined({ type: 'langgraph.put', namespace, key, value, index, vectors: stored });
    });
  }

  async #append(puts: Put[]): Promise<void> {
    if (this.#held && (await ifFound(this.#session.append(puts)))) return;
    const session = await this.#baton.open({ id: this.#session.id, project: this.#options.project });
    // Retention would take a store that is only read for an idle session.
    if (!(await session.info()).held) await session.hold();
    this.#held = true;
    await session.append(puts);
  }
}
