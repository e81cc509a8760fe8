import type { Content, ContentBlock } from '../../index.js';
import { fieldsOf } from '../../util/objects.js';

export function isContent(value: unknown): value is Content {
  return (
    typeof value === 'string' ||
    (Array.isArray(value) && value.every((each) => typeof fieldsOf(each).type === 'string'))
  );
}

export function asBlocks(content: Content): ContentBlock[] {
  if (typeof content !== 'string') return content;
  return content === '' ? [] : [{ type: 'text', text: content }];
}
