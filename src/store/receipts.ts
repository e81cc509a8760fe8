import { randomBytes } from 'node:crypto';
import type { Partition } from './keys.js';

/** A request's identity: the key of a slot that no other request is using, and a number that only rises. */
export interface Receipt {
  key: string;
  number: string;
  free: string[];
}

/** Hands out slots (see lua/lib/receipt.lua). They are reused, so their keys grow with concurrency, not traffic. */
export class Receipts {
  readonly #client: string = randomBytes(9).toString('base64url');
  readonly #free: string[][] = [];
  /** How many requests are under way. */
  taken = 0;
  #slots = 0;
  #requests = 0;

  take(partition: Partition): Receipt {
    const free = this.#free[partition.number] ?? [];
    this.#free[partition.number] = free;
    this.taken++;
    const key = free.pop() ?? `${partition.prefix}receipt:${this.#client}:${this.#slots++}`;
    return { key, number: String(++this.#requests), free };
  }

  release({ key, free }: Receipt): void {
    this.taken--;
    free.push(key);
  }
}
