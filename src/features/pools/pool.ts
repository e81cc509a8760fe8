import { z } from 'zod';
import { tryReadFields } from '../../core/log/info.js';
import type { Log, Writer } from '../../core/log/log.js';
import { type WriteOptions, writeSchema } from '../../core/options.js';
import { claimTermsShape } from '../../core/ownership/server.js';
import { copySettings, type PoolSettings } from '../../core/pools/settings.js';
import { measureLoads, type PoolStats, totalOf } from '../../core/pools/stats.js';
import { validateName } from '../../model/names.js';
import { defined } from '../../util/objects.js';
import { invalid, validate } from '../../util/validate.js';
import { writeSettings } from '../projects/settings.js';
import { type MovedSessions, movePool } from './move.js';

/** For `pool.configure`. What is left out stays as it is, and `null` brings back the default. */
export interface PoolSettingsChange {
  /** 0 starts nothing more. Lowering it ends no session that is running. */
  maxRunning?: number | null;
  /** From 0.001 to 1,000. */
  weight?: number | null;
}

const changeSchema = z.strictObject({
  maxRunning: z.int().min(0).max(1e9).nullish(),
  weight: z.number().min(0.001).max(1_000).nullish(),
});

const scopeSchema = z.strictObject({ tenants: claimTermsShape.tenants });

/** One tenant's part in a pool. */
export class Pool {
  readonly name: string;
  readonly #log: Log<Writer>;

  /** @internal */
  constructor(log: Log<Writer>) {
    this.name = log.ref.id;
    this.#log = log;
  }

  async settings(): Promise<PoolSettings> {
    return { weight: 1, ...(await tryReadFields(this.#log, ['settings']))?.fields.settings };
  }

  /** Resolves the settings as they now are. From then on, every host holds to them. */
  async configure(change: PoolSettingsChange, options: WriteOptions = {}): Promise<PoolSettings> {
    const given = defined(validate(changeSchema, change, 'settings'));
    const changed = (stored: object | undefined): object =>
      Object.fromEntries(Object.entries({ ...stored, ...given }).filter(([, value]) => value !== null));
    await writeSettings(this.#log, changed, validate(writeSchema, options, 'options'));
    await copySettings(this.#log.runtime.store, [this.#log.ref]);
    return this.settings();
  }

  /** Of this tenant, unless `tenants` names others. */
  async stats(options: { tenants?: string[] | 'all' } = {}): Promise<PoolStats> {
    return totalOf(await measureLoads(this.#log.runtime.store, { pool: this.name, tenants: this.#tenants(options) }));
  }

  /** Moves every session that names this pool to another, with its timers. If it is cut off, run it again. */
  async moveTo(pool: string, options: { tenants?: string[] | 'all' } = {}): Promise<MovedSessions> {
    if (validateName(pool, 'pool') === this.name)
      throw invalid('pool', 'is the pool that is being moved. Name another');
    return movePool(this.#log.runtime, this.name, pool, this.#tenants(options));
  }

  #tenants(options: unknown): string[] | 'all' {
    return validate(scopeSchema, options, 'options').tenants ?? [this.#log.ref.tenant];
  }
}
