import { createHash } from 'node:crypto';

// A line of a segment is the record with one more field at its end. That field is the first 128 bits of the SHA-256
// of the previous line's field followed by the record, so each line vouches for all before it.
const FIELD = ',"chain":"';
const DIGITS = 32;
const SUFFIX_LENGTH = FIELD.length + DIGITS + '"}'.length;

export function nextChain(previous: string, record: string): string {
  return createHash('sha256')
    .update(previous + record)
    .digest('hex')
    .slice(0, DIGITS);
}

/** The bytes of a segment, and the chain's head after it. The same records always give the same bytes. */
export function seal(records: string[], previous: string): { data: Buffer; chain: string } {
  let capacity = 0;
  for (const record of records) capacity += 3 * record.length + SUFFIX_LENGTH + DIGITS;
  const data = Buffer.allocUnsafe(capacity);
  let chain = previous;
  let end = 0;
  for (const record of records) {
    // Encoded once: the hash reads the bytes where they lie, and the field then overwrites the closing brace.
    const start = end;
    end += data.write(record, start);
    chain = createHash('sha256')
      .update(chain, 'latin1')
      .update(data.subarray(start, end))
      .digest('hex')
      .slice(0, DIGITS);
    end += data.write(`${FIELD}${chain}"}\n`, end - 1, 'latin1') - 1;
  }
  return { data: data.subarray(0, end), chain };
}

/** Splits a line of a segment into its record and the head that it claims. */
export function unseal(line: string): { record: string; chain: string } | undefined {
  if (!line.startsWith(FIELD, line.length - SUFFIX_LENGTH) || !line.endsWith('"}')) return undefined;
  return { record: `${line.slice(0, -SUFFIX_LENGTH)}}`, chain: line.slice(-DIGITS - 2, -2) };
}

export function seqOf(line: string): number {
  return line.startsWith('{"seq":') ? Number.parseInt(line.slice(7, 24), 10) : Number.NaN;
}
