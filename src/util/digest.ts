import { createHash } from 'node:crypto';
import { sortedJson } from './json.js';

/** A short hash of JSON, whatever the order of its keys. */
export function digestOf(value: unknown): string {
  return createHash('sha256')
    .update(sortedJson(value) ?? '')
    .digest('base64url')
    .slice(0, 22);
}
