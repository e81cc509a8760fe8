import { createHash } from 'node:crypto';

/** Draws that depend on the labels alone. */
export function seeded(...labels) {
  let draws = 0;
  const next = () => createHash('sha256').update(`${labels} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low, high) => low + Math.floor(next() * (high - low + 1));
  return {
    between,
    chance: (probability) => next() < probability,
    pick: (items) => items[between(0, items.length - 1)],
    /** Deals each name as often as its weight in every round, so that a short run meets them all. */
    *deal(weights) {
      const deck = Object.entries(weights).flatMap(([name, weight]) => Array(weight).fill(name));
      while (deck.length > 0) {
        for (const left = [...deck]; left.length > 0; ) yield left.splice(between(0, left.length - 1), 1)[0];
      }
    },
  };
}
