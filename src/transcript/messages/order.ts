import type { SessionRecord } from '../../model/events.js';
import { isOwnEvent } from '../../model/own-events.js';

/** The owner has dealt with the input up to `through`, in a batch that ends at `batchEnd`. */
export interface Acknowledgement {
  through: number;
  batchEnd: number;
}

export function acknowledgementIn({ seq, event }: SessionRecord): Acknowledgement | undefined {
  if (isOwnEvent(event, 'baton.turn_ended') && event.ack) return { through: event.ack, batchEnd: seq };
  return isOwnEvent(event, 'baton.acked') ? { through: event.seq, batchEnd: seq + (event.followedBy ?? 0) } : undefined;
}

/**
 * Input is logged when it is sent, which may be while the model answers an earlier one. It belongs after the last
 * batch that acknowledged only earlier input, or the messages for its own turn would end with the assistant.
 * The result gives that place among the seqs, and must be asked about inputs in their order.
 */
export function inputPlaces(acknowledgements: Acknowledgement[]): (seq: number) => number {
  let next = 0;
  let waitsUntil = 0;
  return (seq) => {
    for (let ack = acknowledgements[next]; ack && ack.through < seq; ack = acknowledgements[++next]) {
      waitsUntil = ack.batchEnd + 0.5;
    }
    return Math.max(seq, waitsUntil);
  };
}
