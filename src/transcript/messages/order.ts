import type { Entry } from './turns.js';

/** The owner has dealt with the input up to `through`, in a batch that ends at `batchEnd`. */
export interface Acknowledgement {
  through: number;
  batchEnd: number;
}

/**
 * Input is logged when it is sent, which may be while the model answers an earlier one. It belongs after the last
 * batch that acknowledged only earlier input, or the messages for its own turn would end with the assistant.
 */
export function inTurnOrder(entries: Entry[], acknowledgements: Acknowledgement[]): Entry[] {
  let next = 0;
  let waitsUntil = 0;
  const placed = entries.map((entry) => {
    if (entry.origin !== 'sent') return { entry, place: entry.seq };
    for (let ack = acknowledgements[next]; ack && ack.through < entry.seq; ack = acknowledgements[++next]) {
      waitsUntil = ack.batchEnd + 0.5;
    }
    return { entry, place: Math.max(entry.seq, waitsUntil) };
  });
  return placed.sort((a, b) => a.place - b.place).map(({ entry }) => entry);
}
