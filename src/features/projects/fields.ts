import { z } from 'zod';
import { tooLarge } from '../../util/errors.js';

/** Text that says something, in at most `limit` characters. */
export function textSchema(what: string, limit: number): z.ZodString {
  return z.string().refine((text) => {
    // Thrown past zod, because a limit has its own error code.
    if (text.length > limit) throw tooLarge(`The length of ${what}`, text.length, limit, 'Shorten it.');
    return text.trim() !== '';
  }, 'must not be empty');
}

export const tagsSchema: z.ZodArray<z.ZodString> = z.array(textSchema('a tag', 100));
export const timeSchema: z.ZodISODateTime = z.iso.datetime({ offset: true });

/** Equal for texts that differ only in case, spacing or Unicode form. */
export function comparable(text: string): string {
  return text.normalize('NFC').toLowerCase().replace(/\s+/g, ' ').trim();
}

/** The tags of all lists, each in the spelling that came first. */
export function joinTags(...lists: (string[] | undefined)[]): string[] {
  const tags = new Map<string, string>();
  for (const tag of lists.flatMap((list) => list ?? [])) {
    if (!tags.has(comparable(tag))) tags.set(comparable(tag), tag);
  }
  return [...tags.values()];
}

export function hasTags(tags: string[], wanted: string[] = []): boolean {
  return wanted.every((one) => tags.some((tag) => comparable(tag) === comparable(one)));
}
