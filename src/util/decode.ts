import { invalid } from './validate.js';

/** Unmarked UTF-16 is often valid UTF-8, and would be misread in silence. */
export const HAS_NUL = 'has NUL bytes, as binary data and UTF-16 without a byte order mark do. Save it as UTF-8.';

/** A strict decoder for the bytes that begin with `start`: UTF-8, or what their byte order mark says. */
export async function decoderFor(start: Uint8Array): Promise<InstanceType<typeof TextDecoder>> {
  const { getBOMEncoding } = await import('@exodus/bytes/encoding-lite.js');
  return new TextDecoder(getBOMEncoding(start) ?? 'utf-8', { fatal: true });
}

/** The text, without its byte order mark. `name` is what the user calls the bytes. */
export async function decodeText(bytes: Uint8Array, name: string): Promise<string> {
  const decoder = await decoderFor(bytes);
  let text: string;
  try {
    text = decoder.decode(bytes);
  } catch {
    throw invalid(name, `is not ${decoder.encoding.toUpperCase()} text. Save it as UTF-8.`);
  }
  // Only at the start: a plan may hold a NUL, and its export must read back.
  if (text.slice(0, 2).includes('\0')) throw invalid(name, HAS_NUL);
  return text;
}
