import { z } from 'zod';
import type { SessionEvent, SessionRecord } from '../../model/events.js';
import { validate } from '../../util/validate.js';
import { comparable, hasTags, joinTags, tagsSchema, textSchema, timeSchema } from './fields.js';

/** A text kept for reuse. Its title names it, whatever the case. */
export interface Prompt {
  title: string;
  text: string;
  tags: string[];
  createdAt: string;
  updatedAt: string;
}

/** A prompt to save. */
export type NewPrompt = Pick<Prompt, 'title' | 'text'> & { tags?: string[] };

const titleSchema = textSchema('a title', 200);
const newPromptSchema = z.strictObject({
  title: titleSchema,
  text: textSchema('a prompt', 1_000_000),
  tags: tagsSchema.optional(),
});

const filterSchema = newPromptSchema.pick({ tags: true });
export const storedPromptSchema = newPromptSchema.extend({
  createdAt: timeSchema.optional(),
  updatedAt: timeSchema.optional(),
});
export type StoredPrompt = z.infer<typeof storedPromptSchema>;

type PromptEvent =
  { type: 'baton.prompt_saved'; prompt: StoredPrompt } | { type: 'baton.prompt_deleted'; title: string };

export function savePrompt(prompt: NewPrompt): SessionEvent {
  return replacePrompt(validate(newPromptSchema, prompt, 'prompt'));
}

export function replacePrompt(prompt: StoredPrompt): SessionEvent {
  return { type: 'baton.prompt_saved', prompt } satisfies PromptEvent;
}

export function deletePrompt(title: string): SessionEvent {
  return { type: 'baton.prompt_deleted', title: validate(titleSchema, title, 'title') } satisfies PromptEvent;
}

/** A project's prompts, folded from its log. What it gives out are copies. */
export class PromptFold {
  readonly #prompts = new Map<string, Prompt>();

  add(record: SessionRecord): void {
    const event = record.event as PromptEvent;
    if (event.type === 'baton.prompt_deleted') this.#prompts.delete(comparable(event.title));
    if (event.type !== 'baton.prompt_saved') return;
    const { title, text, tags, updatedAt = record.ts } = event.prompt;
    const createdAt = event.prompt.createdAt ?? this.#prompts.get(comparable(title))?.createdAt ?? record.ts;
    this.#prompts.set(comparable(title), { title, text, tags: joinTags(tags), createdAt, updatedAt });
  }

  get(title: string): Prompt | undefined {
    return structuredClone(this.#prompts.get(comparable(validate(titleSchema, title, 'title'))));
  }

  /** Those that have all `tags`, and each word of `query` in their title, text or tags. In order of title. */
  find(query = '', filter: { tags?: string[] } = {}): Prompt[] {
    const words = comparable(validate(z.string(), query, 'query')).split(' ');
    const { tags = [] } = validate(filterSchema, filter, 'options');
    const matches = (prompt: Prompt): boolean => {
      const all = comparable([prompt.title, prompt.text, ...prompt.tags].join(' '));
      return hasTags(prompt.tags, tags) && words.every((word) => all.includes(word));
    };
    const prompts = [...this.#prompts].sort(([one], [other]) => (one < other ? -1 : 1)).map(([, prompt]) => prompt);
    return structuredClone(prompts.filter(matches));
  }
}
