// The tokens of Durable Streams. An offset is the seq of the last record that the reader has.

const CURSOR_BUCKET_MS = 20_000;

/** Padded, because the protocol compares offsets as text. */
export function offsetOf(seq: number): string {
  return String(seq).padStart(16, '0');
}

/** Greater than the one that the client echoed, so that a cache between them never gives the same answer twice. */
export function nextCursor(echoed = 0): string {
  return String(Math.max(Math.floor(Date.now() / CURSOR_BUCKET_MS), echoed + 1));
}
