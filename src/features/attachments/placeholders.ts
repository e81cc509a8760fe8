import type { ContentBlock } from '../../model/events.js';

export const ATTACHMENT_KINDS = ['text', 'image', 'file'] as const;
/** What an attachment is taken for, which decides its placeholder and how it is expanded. */
export type AttachmentKind = (typeof ATTACHMENT_KINDS)[number];

/** How an attachment is named: by its number within its kind, or a file by its path. */
export type AttachmentRef = { kind: AttachmentKind; number: number } | { kind: 'file'; path: string };

export interface AttachmentContent {
  kind: AttachmentKind;
  mediaType: string;
  path?: string;
  bytes: Buffer;
}

// A path may hold one level of brackets, as in `app/[id]/page.tsx`.
const PLACEHOLDER = /\[(?:(pasted|image|file) #([1-9]\d{0,8})|file:((?:[^[\]\n]|\[[^[\]\n]{0,255}\]){1,4096}))\]/g;

export function placeholderOf(kind: AttachmentKind, number: number): string {
  return `[${kind === 'text' ? 'pasted' : kind} #${number}]`;
}

function asText(bytes: Buffer): string | undefined {
  try {
    return bytes.includes(0) ? undefined : new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

export function attachmentBlock({ kind, mediaType, path, bytes }: AttachmentContent): ContentBlock {
  if (kind === 'text') return { type: 'text', text: bytes.toString() };
  const isImage = kind === 'image' || (mediaType.startsWith('image/') && mediaType !== 'image/svg+xml');
  const text = isImage || mediaType === 'application/pdf' ? undefined : asText(bytes);
  if (text !== undefined) {
    return {
      type: 'text',
      text: `<file${path === undefined ? '' : ` path=${JSON.stringify(path)}`}>\n${text}\n</file>`,
    };
  }
  const source = { type: 'base64', media_type: mediaType, data: bytes.toString('base64') };
  return isImage ? { type: 'image', source } : { type: 'document', source, ...(path !== undefined && { title: path }) };
}

/** Splits text at its placeholders. Unknown ones stay as typed, and what an attachment holds is not expanded. */
export async function expandPlaceholders(
  text: string,
  lookup: (ref: AttachmentRef) => ContentBlock | undefined | Promise<ContentBlock | undefined>,
): Promise<ContentBlock[]> {
  const blocks: ContentBlock[] = [];
  const found = new Map<string, ContentBlock | undefined>();
  let position = 0;
  const addTextUpTo = (end: number): void => {
    const between = text.slice(position, end);
    // Models refuse a text block that is only white space.
    if (between.trim() !== '') blocks.push({ type: 'text', text: between });
  };

  for (const { 0: typed, 1: word, 2: number, 3: path, index } of text.matchAll(PLACEHOLDER)) {
    if (!found.has(typed)) {
      const kind = word === 'pasted' ? 'text' : (word as AttachmentKind);
      found.set(typed, await lookup(path === undefined ? { kind, number: Number(number) } : { kind: 'file', path }));
    }
    const block = found.get(typed);
    if (!block) continue;
    addTextUpTo(index);
    blocks.push(block);
    position = index + typed.length;
  }
  addTextUpTo(text.length);
  return blocks;
}
